import { protocolContract } from './protocol-contract.js';

protocolContract('linux-qemu', ({ images }) => images.create('linux-qemu'));
