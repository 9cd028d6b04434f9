import * as kube from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { Anchor, Bundle } from '../e2e/tenant.fixture.ts';
import { Hierarchy, HNCConfiguration, OperatorScope } from './contents.ts';
import { Greeting } from './greeter.ts';
import { scratchNamespace } from './tenant.ts';

const kinds = [
  ...[kube.CustomResourceDefinition, kube.Namespace, kube.ConfigMap, kube.Secret],
  ...[kube.Role, kube.RoleBinding, kube.NetworkPolicy],
  ...[Anchor, Hierarchy, HNCConfiguration, OperatorScope, HealthCheck, Bundle, Greeting],
];

/** What an object of each kind must never lose, even for a moment. */
const mustKeep = {
  Namespace: ({ metadata }) =>
    Object.entries(metadata.labels)
      .filter(([key]) => key.includes('hnc.x-k8s.io'))
      .map(([key, value]) => `the label ${key}=${value}`),
  RoleBinding: ({ subjects = [] }) =>
    subjects
      .filter(({ name }) => !name.startsWith('coppice-witness-'))
      .map(({ namespace, name }) => `the subject ${namespace}/${name}`),
  OperatorScope: ({ status: { namespaces = [], held = [] } = {} }) => [
    ...namespaces
      .filter((name) => !scratchNamespace.test(name))
      .map((name) => `the grant in ${name}`),
    ...held
      .filter((name) => !scratchNamespace.test(name))
      .map((name) => `the held grant in ${name}`),
  ],
  HealthCheck: ({ status }) => (status?.health === 'Healthy' ? ['its health'] : []),
};

const idOf = (kind, { metadata: { namespace, name } }) =>
  `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
const isScratch = ({ metadata: { namespace = '', name } }) =>
  scratchNamespace.test(namespace) || scratchNamespace.test(name);

/** What was lost between two states of one object. `after` is undefined if it was deleted. */
function lossesBetween(kind, before, after) {
  if (!after) return ['was deleted'];
  if (after.metadata.uid !== before.metadata.uid) return ['was created again'];
  if (after.metadata.deletionTimestamp !== before.metadata.deletionTimestamp)
    return ['is being deleted'];
  const keep = mustKeep[kind] ?? (() => []);
  const kept = new Set(keep(after));
  return keep(before).flatMap((item) => (kept.has(item) ? [] : [`lost ${item}`]));
}

/**
 * Watches all that Coppice and its tenants store. `stop()` gives each object that has since been
 * deleted or created again, or has lost a right or its place in a tree, however briefly.
 */
export async function watchForLosses(client) {
  const losses = new Set();
  const stopping = new AbortController();
  const list = async (kind) => {
    const { items, resourceVersion } = await client.list(kind);
    return { objects: new Map(items.map((it) => [idOf(kind.kind, it), it])), resourceVersion };
  };
  function compare({ kind }, before, after) {
    if (!before || isScratch(before)) return;
    for (const loss of lossesBetween(kind, before, after))
      losses.add(`${idOf(kind, before)} ${loss}`);
  }

  async function follow(kind, { objects, resourceVersion }) {
    const { signal } = stopping;
    let latest = new Map(objects);
    async function watchOnce() {
      for await (const { type, object } of client.watch(kind, { resourceVersion, signal })) {
        resourceVersion = object.metadata.resourceVersion;
        if (type === 'BOOKMARK') continue;
        const id = idOf(kind.kind, object);
        compare(kind, latest.get(id), type === 'DELETED' ? undefined : object);
        latest.set(id, object);
      }
    }
    /** The server drops a kind's history when its CRD's schema changes. A list bridges the gap. */
    async function listIfExpired(error) {
      if (!(error instanceof kube.ExpiredError)) throw error;
      const now = await list(kind);
      for (const [id, before] of latest) compare(kind, before, now.objects.get(id));
      [latest, resourceVersion] = [now.objects, now.resourceVersion];
    }
    try {
      for (;;) {
        await watchOnce().catch(listIfExpired);
        signal.throwIfAborted();
      }
    } catch (error) {
      if (!signal.aborted) losses.add(`the watch of ${kind.kind} failed: ${error.message}`);
    }
  }

  const first = await Promise.all(kinds.map(list));
  const watches = kinds.map((kind, index) => follow(kind, first[index]));
  return {
    count: first.reduce((sum, { objects }) => sum + objects.size, 0),
    async stop() {
      // The watches may lag, so the first state is also compared with a fresh list.
      for (const [index, kind] of kinds.entries()) {
        const { objects } = await list(kind);
        for (const [id, before] of first[index].objects) compare(kind, before, objects.get(id));
      }
      stopping.abort();
      await Promise.all(watches);
      return [...losses];
    },
    [Symbol.dispose]: () => stopping.abort(),
  };
}

/** Notes the Secrets that contain Coppice's passwords and keys. The result gives each key that differs. */
export async function rememberSecrets(client) {
  const read = (name) => client.get(kube.Secret, { namespace: 'coppice-system', name });
  const secrets = await Promise.all(['coppice-redis', 'coppice-webhook-tls'].map(read));
  return async function changedKeys() {
    const changed = [];
    for (const { metadata, data } of secrets) {
      const now = await read(metadata.name);
      const differs = (key) => now.data[key] !== data[key];
      changed.push(
        ...Object.keys(data)
          .filter(differs)
          .map((key) => `${metadata.name}: ${key}`),
      );
    }
    return changed;
  };
}
