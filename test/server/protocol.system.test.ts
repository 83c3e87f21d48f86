import { protocolContract } from './protocol-contract.js';

protocolContract('linux-docker', ({ images }) => images.create('linux-docker'));
