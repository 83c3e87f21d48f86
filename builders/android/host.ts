export { checkHost } from '../../overlays/android/host-fit.js';
