import { Gilt } from '../../index.js';
import { portableContract } from './contract.js';

// In the user's own store, since an install takes too long to throw away.
const image = process.env.GILT_TEST_IMAGE;
const gilt = await Gilt.open();
const { platform } = await gilt.images.info(image);
portableContract(gilt, image, { isWindows: platform === 'windows-qemu' });
