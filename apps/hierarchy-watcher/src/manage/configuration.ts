import { isDeepStrictEqual } from 'node:util';
import type { KubeClient, ValidatingWebhookConfiguration } from 'coppice/kube';
import { hnc, HNCConfiguration } from 'coppice/tenancy';
import { objectsWebhookName } from '../names.ts';
import { problemsOf } from '../plan/conditions.ts';
import { planConfigStatus, type Census } from '../plan/config-status.ts';
import type { Resolution } from '../plan/resources.ts';
import type { Structure } from '../watch/structure.ts';
import type { View } from '../watch/view.ts';

/** Every condition of every member. */
export function troublesIn(structure: Structure): Census['troubles'] {
  const { forest } = structure;
  return [...structure.names()]
    .filter((name) => forest.has(name))
    .flatMap((namespace) => problemsOf(forest, namespace).map((it) => ({ ...it, namespace })));
}

/** Creates the HNCConfiguration if there is none, and keeps its status true. */
export async function reconcileConfiguration(view: View, client: KubeClient): Promise<void> {
  const { configuration, contents, coverage, structure } = view;
  const { object, resolution, isServed } = configuration;
  if (!isServed) return;
  const census: Census = {
    resolution,
    objectsOf: (kind) => (coverage.isComplete ? contents.all(kind) : undefined),
    troubles: troublesIn(structure),
  };
  const status = planConfigStatus(census, object?.status);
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
  { propagated, problems }: Resolution,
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
