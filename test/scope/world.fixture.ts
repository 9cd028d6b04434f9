import { randomUUID } from 'node:crypto';
import { ConfigMap, ForbiddenError, KubeClient, RoleBinding } from 'coppice/kube';
import { grantMarks, OperatorScope, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { startSandbox, type SandboxOptions } from '../../apps/cli/src/sandbox/index.ts';

export const controller = 'system:serviceaccount:coppice-system:coppice-scope-controller';
export const gadgets = { group: 'scope.coppice.dev', resource: 'gadgets' };
export const nodes = { group: '', resource: 'nodes' };
export const Gadget = { apiVersion: 'scope.coppice.dev/v1', kind: 'Gadget' };
export const unique = (prefix) => `${prefix}-${randomUUID().slice(0, 6)}`;

export const scopeValues = {
  operatorNamespaces: ['operators'],
  clusterRoles: ['gadgets', 'reader', 'unborn'],
  namespaces: ['shared'],
  resources: [gadgets, nodes],
};

export const clusterRole = (name, rules) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRole',
  metadata: { name },
  rules,
});

export const anchor = (name, parent) => ({
  apiVersion: SubnamespaceAnchor.apiVersion,
  kind: SubnamespaceAnchor.kind,
  metadata: { namespace: parent, name },
});

async function prepare({ client }) {
  await client.create({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'gadgets.scope.coppice.dev' },
    spec: {
      group: gadgets.group,
      scope: 'Namespaced',
      names: { kind: 'Gadget', plural: 'gadgets' },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object' } },
        },
      ],
    },
  });
  const rule = (group, resource, verbs) => [{ apiGroups: [group], resources: [resource], verbs }];
  await client.create(clusterRole('gadgets', rule(gadgets.group, 'gadgets', ['*'])));
  await client.create(clusterRole('reader', rule('', 'configmaps', ['list'])));
}

const succeeds = (request) =>
  request.then(
    () => true,
    (error) => (error instanceof ForbiddenError ? false : Promise.reject(error)),
  );

/** A sandbox with two scope controllers, a Gadget kind, and ways to look at scopes. */
export async function startWorld(options: SandboxOptions) {
  const sandbox = await startSandbox({ replicas: 2, beforeInstall: prepare, ...options });
  const { plane } = sandbox;
  const admin = plane.client;
  const clients: KubeClient[] = [];
  const detail = () => sandbox.logs('scope-controller').split('\n').slice(-15).join('\n');

  async function clientOf(namespace, name) {
    const { kubeconfig } = await plane.serviceAccount(namespace, name);
    clients.push(await KubeClient.connect({ kubeconfig, env: {} }));
    return clients.at(-1)!;
  }

  /** The bindings that the controller has in a namespace. */
  const bindingsIn = async (namespace?) =>
    (await admin.list(RoleBinding, { namespace, labelSelector: grantMarks.label })).items;

  const reached = (namespace) =>
    until(`the controller's rights in ${namespace}`, () =>
      admin.find(RoleBinding, { namespace, name: 'coppice-scope-controller' }),
    );

  /** Creates an OperatorScope with an account of its own. */
  async function addScope(spec, { namespace = 'operators', as = admin } = {}) {
    const name = unique('op');
    const client = await clientOf(namespace, name);
    const created = await as.create<OperatorScope>({
      apiVersion: OperatorScope.apiVersion,
      kind: OperatorScope.kind,
      metadata: { namespace, name },
      spec: { serviceAccountName: name, clusterRoles: ['gadgets'], resources: [gadgets], ...spec },
    });
    const read = () => admin.find(OperatorScope, { namespace, name });
    const status = async () => (await read())?.status;
    const condition = async (type) => (await status())?.conditions?.find((it) => it.type === type);
    const key = `${namespace}/${name}`;
    return {
      name,
      key,
      created,
      client,
      read,
      status,
      ready: () => condition('Ready'),
      holding: () => condition('Holding'),
      namespaces: async () => (await status())?.namespaces,
      /** Waits until the present spec has been processed, and gives the status. */
      async processed(reason = 'Granted') {
        const isDone = async () => {
          const scope = (await read())!;
          const ready = scope.status!.conditions!.find(({ type }) => type === 'Ready')!;
          const isCurrent = scope.status!.observedGeneration === scope.metadata.generation;
          if (isCurrent && ready.reason === reason) return scope.status;
          throw new Error(JSON.stringify(scope.status));
        };
        return until(`${key} to be ${reason}`, isDone, { detail, timeoutMs: 90_000 });
      },
      edit: (change) => admin.patch(created, { spec: change }),
      delete: () => admin.delete(created),
      worksIn: (where) => succeeds(client.list(Gadget, { namespace: where })),
      readsIn: (where) => succeeds(client.list(ConfigMap, { namespace: where })),
      bindings: async (where?) =>
        (await bindingsIn(where)).filter(
          ({ metadata }) => metadata.annotations?.[grantMarks.scope] === key,
        ),
    };
  }

  return {
    sandbox,
    plane,
    admin,
    clientOf,
    bindingsIn,
    addScope,
    reached,
    /** Has the hierarchy watcher make a subnamespace. */
    async addNamespace(name, parent = 'tenants') {
      await until(`the anchor ${name}`, () => admin.apply(anchor(name, parent)));
      await reached(name);
      return name;
    },
    move: (namespace, parent) =>
      until('the move', () =>
        admin.apply({
          apiVersion: SubnamespaceAnchor.apiVersion,
          kind: 'HierarchyConfiguration',
          metadata: { namespace, name: 'hierarchy' },
          spec: { parent },
        }),
      ),
    addGadget: (namespace, finalizers: string[] = []) =>
      admin.create({ ...Gadget, metadata: { namespace, name: unique('gadget'), finalizers } }),
    /** A metric's value on each replica. */
    metric: (series) =>
      Promise.all(
        sandbox.processes
          .filter(({ name }) => name === 'scope-controller')
          .map(async ({ url }) => {
            const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
            return Number(lines.find((line) => line.startsWith(`${series} `))?.split(' ')[1] ?? 0);
          }),
      ),
    async close() {
      for (const client of clients) await client[Symbol.asyncDispose]();
      await sandbox[Symbol.asyncDispose]();
    },
  };
}

export type World = Awaited<ReturnType<typeof startWorld>>;

/** The first event after `since` that `matches`. etcd has one sequence of versions for all kinds. */
export async function firstEvent(client, kind, { namespace, since }, matches) {
  for await (const event of client.watch(kind, { namespace, resourceVersion: since })) {
    if (event.type !== 'BOOKMARK' && matches(event)) return event.object;
  }
  throw new Error('the watch ended');
}

export const versionOf = (object) => Number(object.metadata.resourceVersion);
