import { inputContract } from './input-contract.js';

const TERMINAL = ['xfce4-terminal', '--disable-server', '--maximize', '--title', 'typed', '-x'];

inputContract('a container', ({ images }) => images.create('linux-docker'), TERMINAL);
