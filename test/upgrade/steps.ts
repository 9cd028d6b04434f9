import { until } from 'coppice/testing';
import { workingTree } from './checkout.ts';
import { operatorDeployments, platformDeployments } from './installation.ts';
import { waitForSecretKey } from './pods.ts';

/**
 * The steps under "Upgrading" in CHANGELOG.md, by their titles there and in their order. Each gets
 * the installation, and `tenantsProgress`, which waits until every tenant has made more changes.
 */
export const steps = {
  async 'Rebuild your operators'({ rollOut }, tenantsProgress) {
    await rollOut(operatorDeployments, tenantsProgress);
  },

  async 'Upgrade the chart'({ helm, rollOut }, tenantsProgress) {
    await helm('upgrade', workingTree);
    await rollOut(platformDeployments, tenantsProgress);
  },

  async 'Restart your operators'({ plane, rollOut }, tenantsProgress) {
    for (const { namespace } of operatorDeployments) {
      const secret = { namespace, name: 'coppice-operator-redis', key: 'REDIS_URL' };
      await until(`the Redis user of ${namespace}`, async () => {
        const { username } = new URL(await waitForSecretKey(plane.client, secret));
        return username === `coppice-ns-${namespace}`;
      });
    }
    await rollOut(operatorDeployments, tenantsProgress);
  },
};
