export { qemuBuilder as androidBuilder } from '../qemu/builder.js';
