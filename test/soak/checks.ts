import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { Namespace, RoleBinding, ConfigMap } from 'coppice/kube';
import { until } from 'coppice/testing';
import { Bundle } from '../e2e/tenant.fixture.ts';
import { scope } from './churn.ts';

const names = (objects, key) => [...new Set(objects.map(({ metadata }) => metadata[key]))].sort();

/** The ClusterRoles of the two operators. */
const roles = ['bundles', 'stock'];

async function namespacesGranting(client, role) {
  const { items } = await client.list(RoleBinding);
  const grants = items.filter(
    ({ roleRef }) => roleRef.kind === 'ClusterRole' && roleRef.name === role,
  );
  return names(grants, 'namespace');
}

/** Throws while an operator has rights in a tenant that has left its scope. */
export async function assertRevoked(client, { model, subtrees }) {
  const hasLeft = (name) => model.has(name) && !subtrees.includes(model.get(name).tenant);
  for (const role of roles)
    assert.deepEqual((await namespacesGranting(client, role)).filter(hasLeft), [], role);
}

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
  for (const role of roles)
    assert.deepEqual(modelled(await namespacesGranting(client, role)), wanted, role);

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

/** How many connections that others have made to a port are open at both ends. */
async function connectionsTo(port) {
  const hex = port.toString(16).toUpperCase().padStart(4, '0');
  const established = new RegExp(`^ *\\d+: \\w+:${hex} \\S+ 01 `, 'gm');
  return (await readFile('/proc/net/tcp', 'utf8')).match(established)?.length ?? 0;
}

/**
 * A process's memory in MB, and its open files, which are nearly all sockets. Those that the API server
 * holds open to its webhook are left out: it keeps from none to 25 idle, whatever the process does.
 */
export async function sample({ name, url, webhookPort }) {
  // A process that was frozen resets the connections that it finds idle for too long on waking.
  const text = await until(`${name}'s metrics`, async () => (await fetch(`${url}/metrics`)).text());
  const read = (name) => Number(new RegExp(`^${name} (\\S+)$`, 'm').exec(text)[1]);
  return {
    heap: read('nodejs_heap_size_used_bytes') / 1e6,
    rss: read('process_resident_memory_bytes') / 1e6,
    files: read('process_open_fds') - (webhookPort ? await connectionsTo(webhookPort) : 0),
  };
}

/** The medians of the middle and the last third of the samples. The first third is warm-up. */
export function trend(samples, key) {
  const median = (part) => part.map((it) => it[key]).sort((a, b) => a - b)[part.length >> 1];
  const third = Math.floor(samples.length / 3);
  return [samples.slice(third, 2 * third), samples.slice(2 * third)].map(median).map(Math.round);
}
