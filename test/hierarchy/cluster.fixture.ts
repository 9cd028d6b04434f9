import {
  ApiError,
  Event,
  KubeClient,
  Namespace,
  RoleBinding,
  type Kind,
  type KubeObject,
  type Unstructured,
} from 'coppice/kube';
import { HierarchyConfiguration, HNCConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { afterAll, beforeAll } from 'vitest';
import {
  startSandbox,
  type Sandbox,
  type SandboxOptions,
} from '../../apps/cli/src/sandbox/index.ts';

export const watcherName = 'coppice-hierarchy-watcher';
export const watcherUser = `system:serviceaccount:coppice-system:${watcherName}`;
export const inheritedFrom = 'hnc.x-k8s.io/inherited-from';
export const subnamespaceOf = 'hnc.x-k8s.io/subnamespace-of';
export const included = 'hnc.x-k8s.io/included-namespace';
export const depth = (name: string) => `${name}.tree.hnc.x-k8s.io/depth`;

/** The test file's sandbox, and clients with the admin's and the watcher's own token. */
export let sandbox: Sandbox;
export let admin: KubeClient;
export let watcher: KubeClient;

export function useSandbox(options: SandboxOptions) {
  beforeAll(async () => {
    sandbox = await startSandbox({ apps: ['hierarchy-watcher'], ...options });
    admin = sandbox.plane.client;
    watcher = await clientOf('coppice-system', watcherName);
  });
  afterAll(async () => {
    await Promise.all(clients.map((client) => client[Symbol.asyncDispose]()));
    await sandbox?.[Symbol.asyncDispose]();
  });
}

const clients: KubeClient[] = [];

async function clientOf(namespace: string, name: string) {
  const { kubeconfig } = await sandbox.plane.serviceAccount(namespace, name);
  const client = await KubeClient.connect({ kubeconfig, env: {} });
  clients.push(client);
  return client;
}

/** A manifest, from `namespace/name` or `name`. */
export function manifest(kind: Kind<KubeObject>, key: string, fields: object = {}): Unstructured {
  const [name = '', namespace] = key.split('/').reverse();
  const { metadata, ...rest } = fields as { metadata?: object };
  const { apiVersion } = kind;
  return { apiVersion, kind: kind.kind, metadata: { namespace, name, ...metadata }, ...rest };
}

export const create = (...args: Parameters<typeof manifest>) => admin.create(manifest(...args));
export const remove = (kind: Kind<KubeObject>, key: string) => admin.delete(manifest(kind, key));
export const patch = (kind: Kind<KubeObject>, key: string, change: object) =>
  admin.patch(manifest(kind, key), change);
export const find = <T extends KubeObject>(kind: Kind<T>, key: string) =>
  admin.find(kind, manifest(kind, key).metadata);
export const appears = <T extends KubeObject>(kind: Kind<T>, key: string) =>
  until(`${kind.kind} ${key}`, () => find(kind, key));
export const vanishes = (kind: Kind<KubeObject>, key: string) =>
  until(`${kind.kind} ${key} to go`, async () => !(await find(kind, key)));

export const grant = (role: string, user: string) => ({
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
  subjects: [{ kind: 'ServiceAccount', namespace: 'default', name: user }],
});

/** A service account that has `role` in each of `namespaces`. */
export async function userOf(name: string, namespaces: string[], role = 'admin') {
  const client = await clientOf('default', name);
  for (const namespace of namespaces) {
    await create(RoleBinding, `${namespace}/${name}`, grant(role, name));
    await until('the binding to hold', () => client.list(SubnamespaceAnchor, { namespace }));
  }
  return client;
}

export const statusOf = async (key: string) =>
  (await find(SubnamespaceAnchor, key))?.status?.status;

/** Makes each name a subnamespace of the one before it, and waits until it is usable. */
export async function grow(parent: string, ...names: string[]) {
  for (const name of names) {
    const key = `${parent}/${name}`;
    await create(SubnamespaceAnchor, key);
    await until(`${key} to be Ok`, async () => (await statusOf(key)) === 'Ok');
    parent = name;
  }
}

/** Changes a hierarchy's spec as `kubectl hns set` does, again if the watcher wrote in between. */
export async function setSpec(name: string, spec: object, client = admin) {
  const key = `${name}/hierarchy`;
  for (;;) {
    const old = await find(HierarchyConfiguration, key);
    try {
      return await (old
        ? client.update({ ...old, spec: { ...old.spec, ...spec } })
        : client.create(manifest(HierarchyConfiguration, key, { spec })));
    } catch (error) {
      if (!/has been modified|AlreadyExists/.test(String(error))) throw error;
    }
  }
}

/** Makes each name a full namespace, and the child of the one before it. */
export async function chain(...names: string[]) {
  for (const [index, name] of names.entries()) {
    if (!(await find(Namespace, name))) await create(Namespace, name);
    if (index > 0) await setSpec(name, { parent: names[index - 1] });
    await until(`${name} to be labelled`, async () => (await labelsOf(name))[depth(names[0]!)]);
  }
}

export const labelsOf = async (name: string) =>
  (await find(Namespace, name))?.metadata.labels ?? {};

export const reasonsOf = async (name: string) =>
  ((await find(HierarchyConfiguration, `${name}/hierarchy`))?.status?.conditions ?? []).map(
    ({ type, reason }) => `${type}/${reason}`,
  );

export const eventsIn = async (namespace: string) =>
  (await admin.list(Event, { namespace })).items.map(
    ({ source, reason, involvedObject }) => `${source?.component} ${reason} ${involvedObject.name}`,
  );

/** Sets the mode of each resource, and waits until the watcher has taken them up. */
export async function configure(resources: { group?: string; resource: string; mode?: string }[]) {
  await appears(HNCConfiguration, 'config');
  await patch(HNCConfiguration, 'config', { spec: { resources } });
  await until('the modes to be in force', async () => {
    const active = (await find(HNCConfiguration, 'config'))?.status?.resources ?? [];
    return resources.every(({ resource, mode = 'Propagate' }) =>
      active.some((it) => it.resource === resource && it.mode === mode),
    );
  });
}

/** What came of a request: `allowed`, or the status and the message of the refusal. */
export const outcome = (request: Promise<unknown>) =>
  request.then(
    () => 'allowed',
    (error) => (error instanceof ApiError ? error.message : Promise.reject(error)),
  );

export const dryRun = { dryRun: true };

let markers = 0;

/** Waits until a new object of `kind` has flowed down, and so the changes to that kind before it. */
export async function flush(kind: Kind<KubeObject>, from: string, to: string) {
  const name = `marker-${++markers}`;
  await create(kind, `${from}/${name}`);
  await appears(kind, `${to}/${name}`);
}

export async function metrics() {
  const urls = sandbox.processes.map(({ url }) => `${url}/metrics`);
  return (await Promise.all(urls.map(async (url) => (await fetch(url)).text()))).join('');
}
