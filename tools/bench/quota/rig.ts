import pMap from 'p-map';
import { Pod, ResourceQuota, ServiceAccount } from 'coppice/kube';
import { HierarchicalResourceQuota, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { sandboxRoot, startSandbox } from '../../../apps/cli/src/sandbox/index.ts';
import { isIdle } from '../hierarchy/idle.ts';

/** Never reached, so that every create is admitted. */
const hard = { pods: '1M', 'requests.cpu': '1M', 'requests.memory': '1Pi' };
const resources = { requests: { cpu: '100m', memory: '64Mi' } };

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A sandbox with two replicas of the watcher alone. */
export async function startRig() {
  const sandbox = await startSandbox({ apps: ['hierarchy-watcher'], replicas: 2, audit: false });
  const { client } = sandbox.plane;
  let pods = 0;

  async function addSubnamespace(namespace: string, name: string) {
    await client.create({ ...SubnamespaceAnchor, metadata: { namespace, name } });
    await until(`"${name}" to be usable`, async () => {
      const { status } = await client.get(SubnamespaceAnchor, { namespace, name });
      return (
        status?.status === 'Ok' && client.get(ServiceAccount, { namespace: name, name: 'default' })
      );
    });
  }

  async function addPlainQuota(namespace: string) {
    const metadata = { namespace, name: 'plain' };
    await client.create({ ...ResourceQuota, metadata, spec: { hard } });
    await until(
      'the quota to be counted',
      async () => (await client.get(ResourceQuota, metadata)).status?.used,
    );
  }

  return {
    /** A tenant under one budget, or with a ResourceQuota in each of its subnamespaces, which it gives. */
    async tenant(name: string, size: number, limit: 'budget' | 'plain'): Promise<string[]> {
      await addSubnamespace(sandboxRoot, name);
      const metadata = { namespace: name, name: 'total' };
      if (limit === 'budget')
        await client.create({ ...HierarchicalResourceQuota, metadata, spec: { hard } });
      const names = Array.from({ length: size }, (_, index) => `${name}-${index}`);
      await pMap(names, (child) => addSubnamespace(name, child), { concurrency: 16 });
      if (limit === 'plain') await Promise.all(names.map(addPlainQuota));
      return names;
    },

    /** The time that the create of one Pod takes. */
    async timePod(namespace: string): Promise<number> {
      const containers = [{ name: 'main', image: 'localhost/none', resources }];
      const startedAt = performance.now();
      await client.create({
        ...Pod,
        metadata: { namespace, name: `pod-${pods++}` },
        spec: { containers },
      });
      return performance.now() - startedAt;
    },

    async settled(): Promise<void> {
      const scrape = () =>
        Promise.all(
          sandbox.processes.map(async ({ url }) => (await fetch(`${url}/metrics`)).text()),
        );
      await until('the watcher to be idle', async () => isIdle((await scrape()).join('')));
    },

    [Symbol.asyncDispose]: () => sandbox[Symbol.asyncDispose](),
  };
}
