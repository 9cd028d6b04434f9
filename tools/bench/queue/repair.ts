import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, type KubeClient } from 'coppice/kube';
import { until } from 'coppice/testing';
import { sandboxRoot, type Sandbox } from '../../../apps/cli/src/sandbox/index.ts';
import { percentile, type Figure } from '../report.ts';

const namespace = sandboxRoot;
const warmUps = 50;
const samples = 150;

/** The time from asking to delete a ConfigMap until a watch shows it again. */
export async function repair({ plane: { client } }: Sandbox): Promise<Figure[]> {
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'owned' } };
  await client.apply({
    apiVersion: 'example.coppice.dev/v1',
    kind: 'Bundle',
    metadata: { namespace, name: 'repair' },
    spec: { objects: [{ ...manifest, data: { greeting: 'hello' } }] },
  });
  await until("the Bundle's ConfigMap", () => client.find(ConfigMap, { namespace, name: 'owned' }));

  await using restorer = await watchRestores(client);
  const times = { 'kube-root-ca.crt': [] as number[], owned: [] as number[] };
  for (let n = 0; n < warmUps + samples; n++) {
    for (const [name, all] of Object.entries(times)) {
      const ms = await restorer.time(name);
      if (n >= warmUps) all.push(ms);
      await sleep(40);
    }
  }
  const [theirs, ours] = [percentile(times['kube-root-ca.crt'], 0.5), percentile(times.owned, 0.5)];
  return [
    { name: 'ConfigMap restored by kube-controller-manager, median', value: theirs, unit: 'ms' },
    { name: 'ConfigMap restored by the example operator, median', value: ours, unit: 'ms' },
    {
      name: 'The operator over kube-controller-manager',
      value: ours / theirs,
      unit: '×',
      atMost: 1.3,
    },
  ];
}

async function watchRestores(client: KubeClient) {
  const stop = new AbortController();
  const { resourceVersion } = await client.list(ConfigMap, { namespace });
  let restored = Promise.withResolvers<number>();
  const watching = (async () => {
    const { signal } = stop;
    for await (const event of client.watch(ConfigMap, { namespace, resourceVersion, signal })) {
      if (event.type === 'ADDED') restored.resolve(performance.now());
    }
    throw new Error('the watch of ConfigMaps ended');
  })().catch((error: unknown) => {
    if (!stop.signal.aborted) throw error;
  });
  return {
    async time(name: string) {
      restored = Promise.withResolvers();
      const began = performance.now();
      await client.delete({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name } });
      return (await restored.promise) - began;
    },
    async [Symbol.asyncDispose]() {
      stop.abort();
      await watching;
    },
  };
}
