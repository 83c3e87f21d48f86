export { QemuDriver as AndroidDriver } from '../qemu/driver.js';
