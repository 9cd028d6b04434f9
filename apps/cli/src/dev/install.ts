import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '#base';
import * as kube from 'coppice/kube';
import { groupResourceOf } from 'coppice/kube';
import { OperatorScope } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { z } from 'zod';
import { isAllowed } from '../access.ts';
import type { Manifests, ScopeValues } from '../author/render/index.ts';
import { operatorLabel } from '../author/render/workload.ts';
import { exampleAccount } from '../sandbox/example.ts';
import { releaseNamespace, waitForCrds } from '../sandbox/release.ts';
import type { DevSandbox } from './sandbox.ts';
import { say } from './say.ts';
import { devTenant } from './tenant.ts';

/**
 * Applies the manifests, deletes what earlier ones had and these lack, and adds the chart's values.
 * `names` are all that the operator has had, its present one included.
 * Resolves once the operator and the tenant have their rights. Rejects with what the server refused.
 */
export async function install(
  sandbox: DevSandbox,
  manifests: Manifests,
  names: ReadonlySet<string>,
): Promise<void> {
  const { client, signal } = sandbox;
  if (manifests.name === exampleAccount.name) {
    throw new Error(`the sandbox's example operator is named ${manifests.name}; rename yours`);
  }
  for (const object of manifests.objects) {
    if (isCrd(object)) await dropUnusedConversion(client, object);
    await client.apply(object).catch(async (error: unknown) => {
      // A Pod's ports cannot be changed, and each run has another.
      if (object.kind !== kube.Pod.kind || !(error instanceof kube.InvalidError)) throw error;
      await client.delete(object).catch(ignoring(kube.NotFoundError));
      await client.apply(object);
    });
  }
  await prune(client, manifests.objects, names);
  await waitForCrds(client, signal);
  await addValues(sandbox, manifests.scope);
  await waitForRights(sandbox, manifests);

  for (const note of manifests.notes) say(note);
  for (const resource of manifests.requires) {
    if (await client.discovery.resolve(resource).catch(ignoring(kube.UnknownKindError))) continue;
    say(`The sandbox has no ${groupResourceOf(resource)}. To install its CRD, give --apply FILE.`);
  }
}

const isCrd = (object: kube.KubeObject): object is kube.CustomResourceDefinition =>
  object.kind === kube.CustomResourceDefinition.kind;

/** A server-side apply would leave the injected `caBundle`, which is invalid without its webhook. */
async function dropUnusedConversion(client: kube.KubeClient, crd: kube.CustomResourceDefinition) {
  if (crd.spec.conversion?.webhook) return;
  const stored = await client.find(kube.CustomResourceDefinition, crd.metadata);
  if (!stored?.spec.conversion?.webhook) return;
  await client.patch(stored, { spec: { versions: crd.spec.versions, conversion: null } });
}

/** CRDs and namespaces are not among these, since their objects would go with them. */
const prunedKinds: kube.Kind<kube.KubeObject>[] = [
  kube.MutatingWebhookConfiguration,
  kube.ValidatingWebhookConfiguration,
  kube.Service,
  kube.Pod,
  kube.ClusterRoleBinding,
  kube.ClusterRole,
  kube.RoleBinding,
  kube.Role,
];

const managers = z.array(z.object({ manager: z.string().optional() })).default([]);

async function prune(
  client: kube.KubeClient,
  objects: kube.KubeObject[],
  names: ReadonlySet<string>,
): Promise<void> {
  const labelSelector = `${operatorLabel} in (${[...names].join()})`;
  const idOf = ({ kind, metadata }: kube.KubeObject) => `${kind}/${kube.keyOf(metadata)}`;
  const wanted = new Set(objects.map(idOf));
  const wasApplied = ({ metadata }: kube.KubeObject) =>
    managers.parse(metadata.managedFields).some(({ manager }) => manager === client.fieldManager);
  for (const kind of prunedKinds) {
    const { items } = await client.list(kind, { labelSelector });
    for (const object of items.filter((item) => wasApplied(item) && !wanted.has(idOf(item)))) {
      await client.delete(object).catch(ignoring(kube.NotFoundError));
    }
  }
}

const list = z.array(z.unknown()).default([]);
const releaseValues = z.object({
  scope: z.object({ operatorNamespaces: list, clusterRoles: list, resources: list }).prefault({}),
});

/** Helm replaces a list whole, so the other operators' entries are sent again. */
async function addValues(sandbox: DevSandbox, wanted: ScopeValues): Promise<void> {
  const helm = (args: string[], input?: string) =>
    sandbox.run('helm', [...args, `--namespace=${releaseNamespace}`], input);
  const { scope } = releaseValues.parse(
    JSON.parse(await helm(['get', 'values', 'coppice', '--output=json'])),
  );
  const merged = (key: keyof ScopeValues) => [
    ...scope[key],
    ...wanted[key].filter((entry) => !scope[key].some((had) => isDeepStrictEqual(had, entry))),
  ];
  const next = {
    operatorNamespaces: merged('operatorNamespaces'),
    clusterRoles: merged('clusterRoles'),
    resources: merged('resources'),
  };
  if (isDeepStrictEqual(next, scope)) return;
  await helm(
    ['upgrade', 'coppice', sandbox.info.chart, '--reuse-values', '--no-hooks', '--values=-'],
    JSON.stringify({ scope: next }),
  );
}

async function waitForRights({ client, signal }: DevSandbox, manifests: Manifests): Promise<void> {
  const { name, namespace, objects } = manifests;
  async function isGranted() {
    const { metadata, status } = await client.get(OperatorScope, { namespace, name });
    const ready = status?.conditions?.find(({ type }) => type === 'Ready');
    if (ready?.status !== 'True') throw new Error(ready?.message);
    return status?.observedGeneration === metadata.generation;
  }
  await until(`the OperatorScope ${name}`, isGranted, { signal });

  const edit = objects.find(
    (it): it is kube.ClusterRole =>
      it.kind === kube.ClusterRole.kind && it.metadata.name === `${name}.edit`,
  );
  for (const { apiGroups: [group] = [], resources: [resource = ''] = [] } of edit?.rules ?? []) {
    if (resource.includes('/')) continue;
    const create = { verb: 'create', group, resource, namespace: devTenant.namespace };
    await until("the tenant's rights", () => isAllowed(client, create, devTenant), { signal });
  }
}
