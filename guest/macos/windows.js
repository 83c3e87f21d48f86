// What the gateway asks of macOS about windows and the pointer, in JavaScript for Automation. None of it needs a
// privacy permission. macOS counts in points, and the gateway in pixels.
ObjC.import('AppKit');
ObjC.import('CoreGraphics');

const ALL = 0;
const ON_SCREEN = 1;
const IGNORING_OTHER_APPS = 2;

/** From front to back. Other layers hold the menu bar, the Dock and the like. */
function windows(which) {
  const all = ObjC.deepUnwrap(ObjC.castRefToObject($.CGWindowListCopyWindowInfo(which, 0)));
  return all.filter((window) => window.kCGWindowLayer === 0);
}

/** Titles are given only to programs that may record the screen. */
function nameOf(window) {
  return [window.kCGWindowName, window.kCGWindowOwnerName].filter(Boolean).join(' - ');
}

// biome-ignore lint/correctness/noUnusedVariables: osascript calls it, and prints the result.
function run([verb, id]) {
  const screen = $.NSScreen.mainScreen;
  const inPixels = (...points) => points.map((value) => Math.round(value * screen.backingScaleFactor)).join(' ');
  if (verb === 'pointer') {
    const { x, y } = $.NSEvent.mouseLocation;
    return inPixels(x, screen.frame.size.height - y);
  }
  if (verb === 'windows') {
    return windows(ON_SCREEN)
      .map((window) => `${window.kCGWindowNumber} ${nameOf(window)}`)
      .join('\n');
  }
  const window = id ? windows(ALL).find((other) => `${other.kCGWindowNumber}` === id) : windows(ON_SCREEN)[0];
  if (!window) throw new Error(id ? `Window not found: ${id}` : 'No active window');
  const { X, Y, Width, Height } = window.kCGWindowBounds;
  if (verb === 'geometry') return inPixels(X, Y, Width, Height);
  if (verb === 'window-name') return nameOf(window);
  if (verb === 'window-activate') {
    const owner = $.NSRunningApplication.runningApplicationWithProcessIdentifier(window.kCGWindowOwnerPID);
    if (!owner.activateWithOptions(IGNORING_OTHER_APPS)) throw new Error(`macOS did not activate the window ${id}`);
  }
  return `${window.kCGWindowNumber}`;
}
