import assert from 'node:assert/strict';
import { Namespace, RoleBinding, ConfigMap } from 'coppice/kube';
import { until } from 'coppice/testing';
import { Bundle } from '../e2e/tenant.fixture.ts';
import { scope } from './churn.ts';

const names = (objects, key) => [...new Set(objects.map(({ metadata }) => metadata[key]))].sort();

/** Throws unless the cluster is as `churn` says, with the operator's rights in its scope alone. */
export async function assertConverged(client, churn) {
  const { model, others, subtrees } = churn;
  const labelSelector = 'tenants.tree.hnc.x-k8s.io/depth';
  const { items: namespaces } = await client.list(Namespace, { labelSelector });
  assert.deepEqual(names(namespaces, 'name'), ['tenants', ...others, ...model.keys()].sort());
  const all = (await client.list(Namespace)).items;
  const terminating = all.filter(({ metadata }) => metadata.deletionTimestamp);
  assert.deepEqual(names(terminating, 'name'), []);

  const wanted = subtrees.flatMap((tenant) => churn.namespacesOf(tenant)).sort();
  const modelled = (list) => list.filter((name) => !others.includes(name)).sort();
  assert.deepEqual(modelled((await client.get(scope, scope.metadata)).status.namespaces), wanted);
  const { items: bindings } = await client.list(RoleBinding);
  for (const role of ['bundles', 'stock']) {
    const grants = bindings.filter(
      ({ roleRef }) => roleRef.kind === 'ClusterRole' && roleRef.name === role,
    );
    assert.deepEqual(modelled(names(grants, 'namespace')), wanted, role);
  }

  await assertApplied(client, churn);
}

/** Throws unless each Bundle in `subtrees` is Ready, and its ConfigMap as `model` says. */
export async function assertApplied(client, { model, subtrees }) {
  for (const [namespace, { tenant, value }] of model) {
    if (value === undefined || !subtrees.includes(tenant)) continue;
    const name = { namespace, name: 'soak' };
    assert.deepEqual((await client.get(ConfigMap, name)).data, { value }, `in ${namespace}`);
    const { metadata, status } = await client.get(Bundle, name);
    assert.partialDeepStrictEqual(status.conditions, [
      { type: 'Ready', status: 'True', observedGeneration: metadata.generation },
    ]);
  }
}

/** A process's memory in MB, and its open files, which are nearly all sockets. */
export async function sample({ name, url }) {
  // A process that was frozen resets the connections that it finds idle for too long on waking.
  const text = await until(`${name}'s metrics`, async () => (await fetch(`${url}/metrics`)).text());
  const read = (name) => Number(new RegExp(`^${name} (\\S+)$`, 'm').exec(text)[1]);
  return {
    heap: read('nodejs_heap_size_used_bytes') / 1e6,
    rss: read('process_resident_memory_bytes') / 1e6,
    files: read('process_open_fds'),
  };
}

/**
 * The levels of the middle and the last third of the samples. The first third is warm-up. For memory
 * that is the median. For files it is the least, which a leak would raise: the API server keeps up to
 * 25 idle connections to a webhook, and so moves the median by chance.
 */
export function trend(samples, key) {
  const level = (part) =>
    part.map((it) => it[key]).sort((a, b) => a - b)[key === 'files' ? 0 : part.length >> 1];
  const third = Math.floor(samples.length / 3);
  return [samples.slice(third, 2 * third), samples.slice(2 * third)].map(level).map(Math.round);
}
