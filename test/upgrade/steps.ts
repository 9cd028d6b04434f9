import { workingTree } from './checkout.ts';
import { operatorDeployment, platformDeployments } from './installation.ts';

/**
 * The steps under "Upgrading" in CHANGELOG.md, by their titles there and in their order. Each gets
 * the installation, and `pause`, which waits until every tenant has made more changes.
 */
export const steps = {
  async 'Rebuild your operators'({ pods }, pause) {
    await pods.replace(operatorDeployment, workingTree, pause);
  },

  async 'Upgrade the chart'({ helm, pods }, pause) {
    await helm('upgrade', workingTree);
    // Kubernetes rolls all Deployments at once.
    await Promise.all(platformDeployments.map((name) => pods.replace(name, workingTree, pause)));
  },

  async 'Restart your operators'({ pods }, pause) {
    await pods.replace(operatorDeployment, workingTree, pause);
  },
};
