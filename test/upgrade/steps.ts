import { until } from 'coppice/testing';
import { workingTree } from './checkout.ts';
import { operatorDeployment, platformDeployments } from './installation.ts';
import { waitForSecretKey } from './pods.ts';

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

  async 'Restart your operators'({ plane, pods }, pause) {
    const { namespace } = operatorDeployment;
    const secret = { namespace, name: 'coppice-operator-redis', key: 'REDIS_URL' };
    await until("the operator namespace's own Redis user", async () => {
      const { username } = new URL(await waitForSecretKey(plane.client, secret));
      return username === `coppice-ns-${namespace}`;
    });
    await pods.replace(operatorDeployment, workingTree, pause);
  },
};
