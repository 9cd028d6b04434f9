import { ConfigMap, Namespace } from 'coppice/kube';
import { sharedControlPlane } from 'coppice/testing';
import { expect, test } from 'vitest';
import { allNamespaces, Cache } from './index.ts';

test('a list of the whole cluster does not wait behind those of single namespaces', async () => {
  const { client } = await sharedControlPlane();
  await using cache = new Cache({ client, namespaces: allNamespaces, listConcurrency: 1 });
  const names = Array.from({ length: 200 }, (_, n) => `listed-later-${n}`);
  const configMaps = cache.watch(ConfigMap, { namespaces: [] });
  await configMaps.synced();
  configMaps.setNamespaces(names.slice(0, 100));

  const namespaces = cache.watch(Namespace);
  while (!namespaces.resource) await new Promise(setImmediate);
  configMaps.setNamespaces(names);
  await namespaces.synced();
  expect(names.filter((name) => configMaps.state(name) === 'synced').length).toBeLessThan(100);
});
