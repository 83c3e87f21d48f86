export { QemuDriver as LumeDriver } from '../qemu/driver.js';
