export { qemuBuilder as windowsBuilder } from '../qemu/builder.js';
