import { isDeepStrictEqual } from 'node:util';
import type { KubeClient, ValidatingWebhookConfiguration } from 'coppice/kube';
import { hnc, HNCConfiguration } from 'coppice/tenancy';
import { objectsWebhookName } from '../names.ts';
import { problemsOf } from '../plan/conditions.ts';
import { planConfigStatus, type ConfigStatusInputs } from '../plan/config-status.ts';
import type { ResolvedResources } from '../plan/resources.ts';
import type { TreeWatch } from '../state/tree-watch.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** Every condition of every member. */
export function namespaceProblemsIn(trees: TreeWatch): ConfigStatusInputs['troubles'] {
  const { forest } = trees;
  return [...trees.names()]
    .filter((name) => forest.has(name))
    .flatMap((namespace) => problemsOf(forest, namespace).map((it) => ({ ...it, namespace })));
}

/** Creates the HNCConfiguration if there is none, and keeps its status true. */
export async function reconcileConfiguration(
  state: ClusterState,
  client: KubeClient,
): Promise<void> {
  const { configuration, objects, watched, trees } = state;
  const { object, resolution, isServed } = configuration;
  if (!isServed) return;
  const inputs: ConfigStatusInputs = {
    resolution,
    objectsOf: (kind) => (watched.isComplete ? objects.all(kind) : undefined),
    troubles: namespaceProblemsIn(trees),
  };
  const status = planConfigStatus(inputs, object?.status);
  if (!object) {
    const { apiVersion, kind } = HNCConfiguration;
    const metadata = { name: hnc.configName };
    await client.create<HNCConfiguration>({ apiVersion, kind, metadata, spec: {}, status });
  } else if (!isDeepStrictEqual(status, object.status)) {
    await client.update({ ...object, status });
  }
}

/**
 * Points the objects' webhook at the propagated resources and no others. The policy on copies reads
 * the same rules, so that the copies of a resource that is ignored can be changed and deleted.
 */
export async function reconcileWebhookRules(
  configuration: ValidatingWebhookConfiguration,
  { propagated, problems }: ResolvedResources,
  client: KubeClient,
): Promise<void> {
  const rules = propagated
    .filter(({ mode }) => mode !== 'Ignore')
    .map(({ resource }) => ({
      apiGroups: [resource.group],
      apiVersions: ['*'],
      resources: [resource.resource],
      operations: ['CREATE', 'UPDATE'],
      scope: 'Namespaced',
    }));
  const webhook = configuration.webhooks?.find(({ name }) => name === objectsWebhookName);
  // A resource that cannot be looked up may still have copies to guard.
  const kept = problems.some(({ type }) => type === 'OutOfSync') ? (webhook?.rules ?? []) : [];
  const added = rules.filter((rule) => !kept.some((it) => isDeepStrictEqual(it, rule)));
  if (!webhook || isDeepStrictEqual(webhook.rules, [...kept, ...added])) return;
  const webhooks = [{ name: objectsWebhookName, rules: [...kept, ...added] }];
  await client.patch(configuration, { webhooks }, { type: 'strategic' });
}
