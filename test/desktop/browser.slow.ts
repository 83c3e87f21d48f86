import { expect, it } from 'vitest';
import { openStore, recipeFile, sh } from '../support/system.js';
import { untilWindow } from '../support/x11.js';

const PAGE = `<title>drops 0</title>
<body style="margin: 0">
<p draggable="true" ondragstart="event.dataTransfer.setData('text', 'moved')" style="position: fixed; inset: 200px auto auto 0; width: 100px; height: 120px; background: navy"></p>
<p ondragenter="return false" ondragover="return false" ondrop="document.title = 'drops ' + ++count; return false" style="position: fixed; inset: 200px auto auto 890px; width: 40px; height: 120px; background: navy"></p>
<script>let count = 0</script>`;

it('drops on a narrow target in Chromium every time, and shows the tab that a key opens', async () => {
  const { gilt } = await openStore();
  await gilt.images.create(recipeFile('{ name: browser, from: { image: linux-docker }, include: chromium }'));
  await using overlay = await gilt.overlays.start('browser', { network: 'none' });
  await overlay.writeFile('drag.html', PAGE);
  await overlay.spawn(['chromium', '--test-type', '--start-maximized', 'drag.html']);
  await sh(overlay, untilWindow('drops'));
  await overlay.step([], { timeoutMs: 120_000 });
  for (const _ of [1, 2]) await overlay.spawn(['timeout', '30', 'perl', '-e', '1 while 1']);
  for (let round = 0; round < 5; round++)
    await overlay.desktop.drag([
      [50, 390],
      [910, 390],
    ]);
  await expect
    .poll(overlay.desktop.windows)
    .toContainEqual(expect.objectContaining({ title: expect.stringContaining('drops 5') }));

  await sh(overlay, 'pkill -x timeout || true');
  await overlay.step([], { timeoutMs: 120_000 });
  expect(await overlay.step({ action: 'key', text: 'ctrl+t' }, { timeoutMs: 120_000 })).toMatchObject({
    changed: true,
  });
});
