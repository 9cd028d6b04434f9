import { ConfigMap } from 'coppice/kube';
import { run, startControlPlane } from 'coppice/testing';
import { expect, test } from 'vitest';

/** The server writes each "<" as six characters, so one page is longer than the longest string. */
test('a list of 90 MiB is cached within a heap of 80 MB, if its transform keeps little', async () => {
  await using plane = await startControlPlane({
    audit: false,
    apiServerArgs: ['--request-timeout=5m'],
  });
  const namespace = await plane.createNamespace('large');
  const data = { text: '<'.repeat(2 ** 20 - 4) };
  for (let n = 0; n < 90; n++) {
    const metadata = { namespace, name: `large-${n}`, labels: { large: '' } };
    await plane.client.create({ ...ConfigMap, metadata, data });
  }
  const script = `
    import { Cache } from 'coppice/cache';
    import { ConfigMap, KubeClient } from 'coppice/kube';
    await using client = await KubeClient.connect({ requestTimeoutMs: 300_000 });
    await using cache = new Cache({ client, namespaces: ['${namespace}'] });
    const transform = (map) => ({ ...map, data: { size: map.data.text.length } });
    const maps = cache.watch(ConfigMap, { labelSelector: 'large', transform });
    await maps.synced();
    console.log(JSON.stringify(maps.list().map((map) => map.data.size)));`;
  const flags = ['--conditions=coppice-source', '--max-old-space-size=80', '--input-type=module'];
  const env = { KUBECONFIG: plane.kubeconfig };
  const sizes = await run(process.execPath, flags, {
    input: script,
    env,
    cwd: import.meta.dirname,
  });
  expect(JSON.parse(sizes)).toEqual(Array(90).fill(data.text.length));
}, 300_000);
