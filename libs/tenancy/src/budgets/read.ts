import { ignoring, tryParseJson } from '#base';
import {
  ForbiddenError,
  isDnsLabel,
  Namespace,
  ResourceQuota,
  UnknownKindError,
  type KubeClient,
} from 'coppice/kube';
import { z } from 'zod';
import { HierarchicalResourceQuota, hnc, type ScopeSelector } from '../hnc/index.ts';
import { labelledAncestorsOf } from '../tree/index.ts';

/** A HierarchicalResourceQuota, as a namespace that it binds sees it. */
export interface Budget {
  /** The namespace that holds it. */
  readonly namespace: string;
  readonly name: string;
  readonly hard: Readonly<Record<string, string>>;
  readonly scopeSelector?: ScopeSelector;
  /** The subtree's total. It is left out unless the reader may read the namespace that holds it. */
  readonly used?: Readonly<Record<string, string>>;
}

const annotation = z.array(
  z.object({
    namespace: z.string().refine(isDnsLabel),
    name: z.string(),
    hard: z.record(z.string(), z.string()),
  }),
);

/** The budgets that a ResourceQuota stands for, the highest first. None unless Coppice wrote it. */
export function budgetsOf({ metadata, spec }: ResourceQuota): Budget[] {
  const { scopeSelector } = spec ?? {};
  const budgets = tryParseJson(annotation, metadata.annotations?.[hnc.annotations.budgets]) ?? [];
  return scopeSelector ? budgets.map((it) => ({ ...it, scopeSelector })) : budgets;
}

/**
 * The budgets that bind a namespace, the highest first. It needs only the role `view` there. Under
 * HNC, it finds only those in namespaces that the caller can read. Rejects if the namespace is
 * missing or cannot be read.
 */
export async function readBudgets(client: KubeClient, namespace: string): Promise<Budget[]> {
  const [self, quotas] = await Promise.all([
    client.get(Namespace, { name: namespace }),
    client.list(ResourceQuota, { namespace, labelSelector: `${hnc.labels.quota}=true` }),
  ]);
  const noted = quotas.items.flatMap(budgetsOf);
  const holders = [namespace, ...labelledAncestorsOf(self)].toReversed();
  const lists = holders.map(async (holder) => {
    const list = await client
      .list(HierarchicalResourceQuota, { namespace: holder })
      .catch(ignoring(ForbiddenError, UnknownKindError));
    return list?.items.map(toBudget) ?? noted.filter((it) => it.namespace === holder);
  });
  return (await Promise.all(lists)).flat();
}

function toBudget({ metadata, spec = {}, status }: HierarchicalResourceQuota): Budget {
  const hard = Object.entries(spec.hard ?? {}).map(([key, it]) => [key, String(it)] as const);
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    hard: Object.fromEntries(hard),
    ...(spec.scopeSelector && { scopeSelector: spec.scopeSelector }),
    ...(status?.used && { used: status.used }),
  };
}
