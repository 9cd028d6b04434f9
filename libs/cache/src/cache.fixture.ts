import { ConfigMap, crdOf, defineKind, keyOf, KubeClient, RoleBinding } from 'coppice/kube';
import { createLogger, Metrics } from 'coppice/telemetry';
import { until } from 'coppice/testing';
import { z } from 'zod';
import { Cache } from './index.ts';

/** Leaves out the ConfigMap that Kubernetes puts in every namespace. */
export const ours = { labelSelector: 'test' };

export function configMap(namespace, name, data = {}) {
  return { ...ConfigMap, metadata: { namespace, name, labels: { test: name } }, data };
}

export function customKind(group, scope = 'Namespaced') {
  const kind = defineKind({
    group: `${group}.test`,
    version: 'v1',
    kind: 'Thing',
    plural: 'things',
    scope,
    spec: z.looseObject({}),
  });
  const object = (namespace, name) => ({
    apiVersion: kind.apiVersion,
    kind: 'Thing',
    metadata: { namespace, name },
    spec: {},
  });
  const install = async (client) => {
    const crd = await client.create(crdOf(kind));
    await until('the CRD', () => client.list(kind));
    return crd;
  };
  return { kind, object, install };
}

/** Namespaces, each with one ConfigMap named `one`. */
export function namespaces(plane, count) {
  return Promise.all(
    Array.from({ length: count }, async () => {
      const namespace = await plane.createNamespace('cache');
      await plane.client.create(configMap(namespace, 'one'));
      return namespace;
    }),
  );
}

export function letView(plane, { username }, namespace) {
  return plane.client.create({
    ...RoleBinding,
    metadata: { namespace, name: 'view' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'User', name: username }],
  });
}

/** A cache on a client of its own, with its metrics and log. */
export async function openCache({ kubeconfig }, { silenceMs, clock, ...options } = {}) {
  const logs = [];
  const destination = { write: (line) => logs.push(JSON.parse(line)) };
  const telemetry = { metrics: new Metrics(), log: createLogger({ destination }), clock };
  const client = await KubeClient.connect({ kubeconfig, telemetry, silenceMs });
  const cache = new Cache({ client, telemetry, ...options });
  return {
    cache,
    client,
    logs,
    /** The sum of the series whose name and labels hold each of `parts`. */
    async metric(...parts) {
      const lines = (await telemetry.metrics.text()).split('\n');
      const series = lines.filter(
        (line) => !line.startsWith('#') && parts.every((it) => line.includes(it)),
      );
      return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    },
    async [Symbol.asyncDispose]() {
      await cache[Symbol.asyncDispose]();
      await client[Symbol.asyncDispose]();
    },
  };
}

/** Keeps a handler's events, and the same as lines such as `add team-a/one`. */
export function record(informer) {
  const [events, lines] = [[], []];
  const registration = informer.addEventHandler((event) => {
    events.push(event);
    lines.push(`${event.type} ${keyOf(event.object.metadata)}`);
  });
  return { events, lines, registration };
}

export function reasonOf(read) {
  try {
    return read() === undefined ? 'not-found' : 'found';
  } catch (error) {
    return error.reason;
  }
}
