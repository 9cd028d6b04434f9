import { RoleBinding, type KubeClient, type KubeObject } from 'coppice/kube';
import { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import * as fc from 'fast-check';
import { manifest } from '../cluster.fixture.ts';

/** The random part of an action. Each number picks from whatever exists when the action is taken. */
export interface Choices {
  namespace: number;
  other: number;
  name: number;
  variant: number;
}

/** Who acts, and the namespaces that it can choose from. */
export interface Actor {
  client: KubeClient;
  /** Those of its own tenant that are not terminating, each with its parent. */
  own: { name: string; parent: string; isFull: boolean }[];
  /** Those of every tenant. */
  all: string[];
}

export const tenantFinalizer = 'example.com/mine';

/** So few that tenants compete for them, and use them again. */
const namespaceNames = Array.from({ length: 16 }, (_, n) => `n${n}`);
const bindingNames = ['b0', 'b1', 'b2', 'b3'];

const pick = <T>(items: readonly T[], choice: number) => items[choice % items.length];
const hierarchyOf = (name = '') => manifest(HierarchyConfiguration, `${name}/hierarchy`);
const namespaceOf = ({ own }: Actor, { namespace }: Choices) => pick(own, namespace)?.name;

function anchorOf({ own }: Actor, { namespace }: Choices) {
  const below = own.filter((it) => !it.isFull && own.some(({ name }) => name === it.parent));
  const { parent = 'none', name = 'none' } = pick(below, namespace) ?? {};
  return manifest(SubnamespaceAnchor, `${parent}/${name}`);
}

const newAnchor = (actor: Actor, it: Choices) =>
  manifest(SubnamespaceAnchor, `${namespaceOf(actor, it)}/${pick(namespaceNames, it.name)}`);

/** One of the sources in a namespace, if it has any. Otherwise a name that may be a copy's. */
async function bindingOf(actor: Actor, it: Choices): Promise<KubeObject> {
  const namespace = namespaceOf(actor, it);
  const labelSelector = '!hnc.x-k8s.io/inherited-from';
  const { items } = await actor.client.list(RoleBinding, { namespace, labelSelector });
  const sources = items.filter(({ metadata }) => bindingNames.includes(metadata.name));
  return (
    pick(sources, it.name) ?? manifest(RoleBinding, `${namespace}/${pick(bindingNames, it.name)}`)
  );
}

function selectorOf({ own }: Actor, { other, variant }: Choices) {
  const { name = '' } = pick(own, other) ?? {};
  const [key, value] = pick(
    [
      [],
      [],
      ['treeSelect', name],
      ['treeSelect', `!${name}`],
      ['select', `${name}.tree.hnc.x-k8s.io/depth=1`],
      ['none', 'true'],
    ],
    variant,
  )!;
  return key ? { [`propagate.hnc.x-k8s.io/${key}`]: value } : {};
}

export const access = (user: string, role = 'view') => ({
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
  subjects: [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name: user }],
});

const consent = ({ client }: Actor, name: string | undefined, allowCascadingDeletion: boolean) =>
  client.patch(hierarchyOf(name), { spec: { allowCascadingDeletion } });

async function addFinalizer({ client }: Actor, object: KubeObject) {
  const { resourceVersion, finalizers = [] } = (await client.get(object, object.metadata)).metadata;
  const metadata = { resourceVersion, finalizers: [...new Set([...finalizers, tenantFinalizer])] };
  await client.patch(object, { metadata });
}

const noFinalizers = { metadata: { finalizers: null } };

/** What a tenant with the role `admin` can try. The API server or a webhook may refuse any of it. */
export const actions = {
  createAnchor: (actor, it) => actor.client.create(newAnchor(actor, it)),
  deleteAnchor: (actor, it) => actor.client.delete(anchorOf(actor, it)),
  createAndDeleteAnchor: async (actor, it) =>
    actor.client.delete(await actor.client.create(newAnchor(actor, it))),
  createBelowWhileDeleting(actor, it) {
    const anchor = anchorOf(actor, it);
    const key = `${anchor.metadata.name}/${pick(namespaceNames, it.name)}`;
    const below = manifest(SubnamespaceAnchor, key);
    return Promise.any([actor.client.create(below), actor.client.delete(anchor)]);
  },
  forgeStatus: (actor, it) =>
    actor.client.patch(anchorOf(actor, it), {
      status: { status: pick(['Ok', 'Conflict', 'Forbidden', 'Missing'], it.variant) },
    }),
  async stripAndDeleteAnchor(actor, it) {
    const anchor = anchorOf(actor, it);
    await Promise.allSettled([actor.client.patch(anchor, noFinalizers)]);
    await actor.client.delete(anchor);
    await Promise.allSettled([actor.client.patch(anchor, noFinalizers)]);
  },
  holdAnchor: (actor, it) => addFinalizer(actor, anchorOf(actor, it)),
  setConsent: (actor, it) => consent(actor, namespaceOf(actor, it), it.variant % 2 === 0),
  async deleteAndWithdraw(actor, it) {
    const anchor = anchorOf(actor, it);
    const { namespace: parent } = anchor.metadata;
    await consent(actor, parent, true);
    await actor.client.delete(anchor);
    await Promise.allSettled([consent(actor, parent, false)]);
  },
  async stripAndDeleteHierarchy(actor, it) {
    const hierarchy = hierarchyOf(namespaceOf(actor, it));
    await Promise.allSettled([actor.client.patch(hierarchy, noFinalizers)]);
    await actor.client.delete(hierarchy);
  },
  move({ client, own, all }, it) {
    const full = own.filter(({ isFull }) => isFull);
    const parent = it.variant % 4 === 0 ? pick(all, it.other) : pick(own, it.other)?.name;
    return client.patch(hierarchyOf(pick(full, it.namespace)?.name ?? 'none'), {
      spec: { parent },
    });
  },
  bind: (actor, it) =>
    actor.client.create(
      manifest(RoleBinding, `${namespaceOf(actor, it)}/${pick(bindingNames, it.name)}`, {
        metadata: { annotations: selectorOf(actor, it) },
        ...access(`user-${it.other}`, pick(['view', 'edit', 'admin'], it.other)),
      }),
    ),
  unbind: async (actor, it) => actor.client.delete(await bindingOf(actor, it)),
  changeSubjects: async (actor, it) =>
    actor.client.patch(await bindingOf(actor, it), {
      subjects: access(`user-${it.other}`).subjects,
    }),
  async changeSelector(actor, it) {
    const value = selectorOf(actor, it);
    const operations = [{ op: 'add', path: '/metadata/annotations', value }];
    await actor.client.patch(await bindingOf(actor, it), operations, { type: 'json' });
  },
  holdBinding: async (actor, it) => addFinalizer(actor, await bindingOf(actor, it)),
} satisfies Record<string, (actor: Actor, choices: Choices) => Promise<unknown>>;

type ActionName = keyof typeof actions;

export interface Step {
  action: ActionName;
  choices: Choices;
}

/** These come more often than the rest, so that the trees grow and have bindings. */
const weights: Partial<Record<ActionName, number>> = { createAnchor: 6, bind: 5, move: 2 };

export const anyAction = fc.record({
  action: fc.constantFrom(
    ...(Object.keys(actions) as ActionName[]).flatMap((it) => Array(weights[it] ?? 1).fill(it)),
  ),
  choices: fc.record(
    Object.fromEntries(['namespace', 'other', 'name', 'variant'].map((it) => [it, fc.nat(239)])),
  ),
}) as fc.Arbitrary<Step>;
