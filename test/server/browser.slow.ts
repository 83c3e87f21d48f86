import { it } from 'vitest';
import { typeIntoEditorAndReset } from './browser.js';

it("types into the editor of a VM's shell, and sees a reset undo it", () => typeIntoEditorAndReset('linux-qemu'));
