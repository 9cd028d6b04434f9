import { EventEmitter, on } from 'node:events';
import { conditions, ConfigMap, crdOf, defineKind, Event, KubeClient } from 'coppice/kube';
import { redisAclRules } from 'coppice/redis';
import { createLogger, Metrics } from 'coppice/telemetry';
import { sharedControlPlane, startValkey, until } from 'coppice/testing';
import { z } from 'zod';
import { Operator } from './index.ts';

export const plane = await sharedControlPlane();
export const admin = plane.client;

export const home = await plane.createNamespace('operators');
const rbac = 'rbac.authorization.k8s.io';

/** The API server knows nothing of the rule against 13, so it stores objects that fail it. */
export const Chore = defineKind({
  group: `${home}.test`,
  version: 'v1',
  kind: 'Chore',
  plural: 'chores',
  spec: z.object({
    n: z
      .int()
      .default(0)
      .refine((n) => n !== 13, 'is unlucky'),
  }),
  status: z.object({ seen: z.int().optional(), note: z.string().optional(), conditions }),
});
await admin.create(crdOf(Chore));
await admin.create({
  apiVersion: `${rbac}/v1`,
  kind: 'ClusterRole',
  metadata: { name: home },
  rules: [
    { apiGroups: [Chore.group], resources: ['chores'], verbs: ['get', 'list', 'watch', 'patch'] },
    { apiGroups: [Chore.group], resources: ['chores/status'], verbs: ['patch'] },
    { apiGroups: [`late.${Chore.group}`, `plain.${Chore.group}`], resources: ['*'], verbs: ['*'] },
    { apiGroups: [''], resources: ['configmaps'], verbs: ['*'] },
    { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
    {
      apiGroups: ['coordination.k8s.io'],
      resources: ['leases'],
      verbs: ['get', 'create', 'update'],
    },
  ],
});
await until('the CRD', () => admin.list(Chore));

export const chore = (namespace, name, n = 0) => ({
  apiVersion: Chore.apiVersion,
  kind: Chore.kind,
  metadata: { namespace, name },
  spec: { n },
});
export const configMap = (namespace, name, data = {}) => ({
  ...ConfigMap,
  metadata: { namespace, name },
  data,
});
export const read = (object) => admin.find(object, object.metadata);
export const eventsIn = async (namespace) => (await admin.list(Event, { namespace })).items;

/** A scope that the test changes. Each replica that follows it gets the latest, then each change. */
export function movingScope(first) {
  const changes = new EventEmitter();
  let latest = first;
  return {
    set: (scope) => changes.emit('scope', (latest = scope)),
    async *source({ signal }) {
      const coming = on(changes, 'scope', { signal });
      if (latest) yield latest;
      for await (const [scope] of coming) yield scope;
    },
  };
}

/** Keeps a replica's one slot busy, so that the other replica must take every key. */
export function occupier() {
  const [taken, gate] = [Promise.withResolvers(), Promise.withResolvers()];
  return {
    taken: taken.promise,
    release: gate.resolve,
    block: () => (taken.resolve(), gate.promise),
  };
}

/** Namespaces, and an operator's account that has rights in them and nowhere else. */
export async function setUp({ count = 1, redis = false } = {}) {
  const stack = new AsyncDisposableStack();
  const namespaces = await Promise.all(
    Array.from({ length: count }, () => plane.createNamespace('op')),
  );
  const name = namespaces[0];
  const account = await plane.serviceAccount(home, name);
  await using probe = await KubeClient.connect(account);
  const binding = (namespace) => ({
    apiVersion: `${rbac}/v1`,
    kind: 'RoleBinding',
    metadata: { namespace, name },
    roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: home },
    subjects: [{ kind: 'User', name: account.username }],
  });
  const grant = async (namespace) => {
    await admin.create(binding(namespace));
    await until('the grant', () => probe.list(Chore, { namespace }));
  };
  await Promise.all([home, ...namespaces].map(grant));
  const config = Object.entries(redisAclRules('coppice', home))
    .map(([user, rules]) => `user ${user} on >secret ${rules}`)
    .join('\n');
  const valkey = redis ? stack.use(await startValkey({ config })) : undefined;

  /** Starts a replica. `register` adds its controllers and tasks. */
  async function start(register, { server, ...options } = {}) {
    const logs = [];
    const destination = { write: (line) => logs.push(JSON.parse(line)) };
    const telemetry = {
      metrics: new Metrics(),
      log: createLogger({ level: 'debug', destination }),
    };
    const env = {
      KUBECONFIG: plane.kubeconfigFor({
        token: account.token,
        namespace: home,
        server: server && `${server}/${account.token}`,
      }),
      METRICS_ADDRESS: '127.0.0.1:0',
      REDIS_URL: valkey?.url.replace('//', '//operator:secret@'),
    };
    const operator = new Operator({
      name,
      scope: namespaces,
      env,
      telemetry,
      shutdownGraceMs: 500,
      ...options,
    });
    register(operator);
    const running = stack.use(await operator.start());
    const get = (path) => fetch(`http://127.0.0.1:${running.metricsPort}${path}`);
    async function metric(...parts) {
      const lines = (await (await get('/metrics')).text()).split('\n');
      const series = lines.filter(
        (line) => !line.startsWith('#') && parts.every((it) => line.includes(it)),
      );
      return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    }
    const ready = () => until('readiness', () => !running.problem(), { detail: running.problem });
    return { ...running, logs, metric, get, ready, stop: () => running[Symbol.asyncDispose]() };
  }

  return {
    namespaces,
    namespace: namespaces[0],
    account,
    valkey,
    start,
    /** Starts a replica with one controller of `Chore`. */
    control: (controller, options) =>
      start((operator) => operator.controller(Chore, controller), options),
    grant: (namespace) => admin.create(binding(namespace)),
    /** Gives the account one more rule, of the core group, in `namespace`. */
    async allow(namespace, rule) {
      const metadata = { namespace, name: `${name}-${rule.verbs.join('-')}` };
      const rules = [{ apiGroups: [''], ...rule }];
      await admin.create({ apiVersion: `${rbac}/v1`, kind: 'Role', metadata, rules });
      const roleRef = { apiGroup: rbac, kind: 'Role', name: metadata.name };
      await admin.create({ ...binding(namespace), metadata, roleRef });
    },
    use: (it) => stack.use(it),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}
