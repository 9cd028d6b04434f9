import { isDeepStrictEqual } from 'node:util';
import { ResourceQuota } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { withinSize, type Limit } from './limits.ts';
import { isSame, lowest } from './quantity.ts';

/** The ResourceQuotas that a namespace under `limits`, the highest first, is to have. */
export function planQuotas(namespace: string, limits: readonly Limit[]): ResourceQuota[] {
  return Array.from(
    Map.groupBy(withinSize(limits), ({ quota }) => quota),
    ([name, group]) => {
      const budgets = group.map(({ holder, name, hard }) => ({ namespace: holder, name, hard }));
      const scopeSelector = group[0]?.scopeSelector;
      return {
        apiVersion: ResourceQuota.apiVersion,
        kind: ResourceQuota.kind,
        metadata: {
          namespace,
          name,
          labels: { [hnc.labels.quota]: 'true' },
          annotations: {
            [hnc.annotations.none]: 'true',
            [hnc.annotations.budgets]: JSON.stringify(budgets),
          },
        },
        spec: {
          hard: lowest(group.map(({ hard }) => hard)),
          ...(scopeSelector && { scopeSelector }),
        },
      };
    },
  );
}

/** `existing` as it must be written to be `wanted`, or `undefined` if it is that already. */
export function planQuotaUpdate(
  existing: ResourceQuota,
  wanted: ResourceQuota,
): ResourceQuota | undefined {
  // An owner would let whoever can delete that one delete the quota.
  const { ownerReferences, ...kept } = existing.metadata;
  const metadata = {
    ...kept,
    labels: { ...kept.labels, ...wanted.metadata.labels },
    annotations: { ...kept.annotations, ...wanted.metadata.annotations },
  };
  const isCurrent =
    isDeepStrictEqual(metadata, existing.metadata) &&
    isSame(wanted.spec?.hard, existing.spec?.hard) &&
    isDeepStrictEqual(wanted.spec?.scopeSelector, existing.spec?.scopeSelector);
  return isCurrent ? undefined : { ...existing, metadata, spec: wanted.spec };
}

/** The keys that Kubernetes enforces. Admission goes by the status, which follows the spec. */
export function enforcedKeys({ status }: ResourceQuota): string[] {
  return Object.keys(status?.hard ?? {});
}
