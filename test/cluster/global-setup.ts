import { setUpCluster } from '../../scripts/cluster-setup.js';

export default async function setup({ provide }) {
  provide('cluster', await setUpCluster(['plain', 'container', 'vm']));
  // For test/support/system.ts, whose stores these tests do not use.
  provide('root', '/nonexistent');
}
