export { qemuBuilder as lumeBuilder } from '../qemu/builder.js';
