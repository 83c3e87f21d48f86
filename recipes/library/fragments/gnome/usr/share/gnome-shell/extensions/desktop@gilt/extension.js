import Gio from 'gi://Gio';
import { Extension } from 'resource:///org/gnome/shell/extensions/extension.js';
import * as Main from 'resource:///org/gnome/shell/ui/main.js';

function next(emitter, signal) {
  return new Promise((resolve) => {
    const id = emitter.connect(signal, () => {
      emitter.disconnect(id);
      resolve();
    });
  });
}

async function showDesktop() {
  if (Main.layoutManager._startingUp) await next(Main.layoutManager, 'startup-complete');
  // GNOME has no setting to start outside the overview.
  if (Main.overview.visible) {
    const hidden = next(Main.overview, 'hidden');
    Main.overview.hide();
    await hidden;
  }
  // A frame has reached the X server for sure only when the next one is painted.
  for (let frame = 0; frame < 3; frame++) {
    global.stage.queue_redraw();
    await next(global.stage, 'after-paint');
  }
  Gio.DBus.session.own_name('gilt.DesktopDrawn', Gio.BusNameOwnerFlags.NONE, null, null);
}

export default class extends Extension {
  enable() {
    // The clock would show the time of the save after a wake, and make equal desktops look different.
    Main.panel.statusArea.dateMenu.hide();
    this.shown ??= showDesktop().catch(console.error);
  }

  disable() {
    Main.panel.statusArea.dateMenu.show();
  }
}
