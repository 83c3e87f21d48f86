import { inputContract } from '../desktop/input-contract.js';
import { HELLO, SCREEN } from '../support/system.js';
import { protocolContract } from './protocol-contract.js';

async function create({ images }) {
  await images.create(HELLO);
  return images.create(SCREEN, { platform: 'linux-qemu' });
}

protocolContract('a VM with a bare X server', create, { hasDesktop: false });
inputContract('a VM', create, ['xterm', '-u8', '-geometry', '150x50', '-title', 'typed', '-e']);
