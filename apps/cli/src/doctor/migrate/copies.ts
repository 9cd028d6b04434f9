import type { Unstructured } from 'coppice/kube';
import { exclusionOf, originOf, selectionOf, sourceBytesOf, tenancyBelow } from 'coppice/tenancy';
import type { ClusterTrees } from '../cluster-trees.ts';
import { faultsByCause, type Cause, type CheckResult } from '../finding.ts';
import { inheritancesOf, isHandedDown, type Inheritance } from './inheritance.ts';
import { describeObject, roleBindings, type Propagated } from './propagated.ts';

type Found = readonly [object: string, Cause];

/**
 * The copies that a takeover would make, delete or stop updating. It compares what the cluster holds
 * with what the hierarchy watcher would want, so it also finds what HNC has left undone.
 */
export function judgeCopies(trees: ClusterTrees, propagated: readonly Propagated[]): CheckResult[] {
  const changes = propagated.flatMap((resource) => [
    ...inheritancesOf(trees, resource).flatMap((it) => changeOf(trees, resource, it)),
  ]);
  return [...faultsByCause(changes), ...faultsByCause(overLimits(trees, propagated))];
}

function changeOf(trees: ClusterTrees, resource: Propagated, inheritance: Inheritance): Found[] {
  const { namespace, existing, source } = inheritance;
  if (!source) return existing ? deletionOf(trees, resource, existing) : [];
  const from = describeObject(resource, source);
  if (!existing) return [[`${from}, to ${namespace}`, whyCopied(source)]];
  if (originOf(existing) === undefined) {
    const detail =
      'objects have the name of a source above them, and would be reported as conflicts';
    const remedy = 'rename or delete each, or exclude its namespace with a selector on the source';
    return [[describeObject(resource, existing), { detail, remedy }]];
  }
  const selection = selectionOf(source);
  if (!(selection instanceof Error)) return [];
  const detail = 'sources have selectors that cannot be read, and would stop propagating';
  return [[`${from}: ${selection.message}`, { detail, remedy: 'correct each annotation' }]];
}

function whyCopied({ metadata }: Unstructured): Cause {
  const annotate =
    'annotate each that should stay where it is with propagate.hnc.x-k8s.io/none=true';
  if (metadata.finalizers?.length) {
    const detail = 'objects that HNC skips for their finalizers would be newly copied';
    return { detail, remedy: annotate };
  }
  return {
    detail: 'objects would be newly copied',
    remedy: `${annotate}, or add a label of theirs to hierarchy.noPropagationLabels`,
  };
}

function deletionOf(trees: ClusterTrees, resource: Propagated, copy: Unstructured): Found[] {
  const { namespace = '', name, deletionTimestamp } = copy.metadata;
  const origin = originOf(copy) ?? '';
  // In a halted namespace, the watcher keeps a copy whose source it may not read.
  const isOutOfSight = trees.has(origin) && !trees.takesPart(origin);
  if (deletionTimestamp || (isOutOfSight && trees.haltedAt(namespace) !== undefined)) return [];
  const what =
    resource.name === roleBindings ? 'RoleBindings would be revoked' : 'copies would be deleted';
  const keep = 'to keep one, create an object of your own with the same content and another name';
  const object = `${describeObject(resource, copy)}, from ${origin}`;
  const source = resource.objects.get(origin)?.find((it) => it.metadata.name === name);
  if (!source || source.metadata.deletionTimestamp) {
    const remedy = 'create each source again if it is still wanted, or else delete its copies';
    return [[object, { detail: `${what}, as their sources are gone`, remedy }]];
  }
  const why = trees.managedAncestorsOf(namespace).includes(origin)
    ? (exclusionOf(source, trees.settings) ?? 'its mode or its selectors leave the namespace out')
    : 'it is not in an ancestor';
  const detail = `${what}, as the source would not reach them: ${why}`;
  return [[object, { detail, remedy: `change the source or the values; or, ${keep}` }]];
}

/** The tenants that hand down more than the values allow. Roots, quotas and LimitRanges are not counted. */
function overLimits(trees: ClusterTrees, propagated: readonly Propagated[]): Found[] {
  const { settings } = trees;
  const isRoot = (name: string) => settings.roots.includes(name);
  const parents = trees.parents();
  const sourcesIn = (namespace: string) =>
    propagated.flatMap(({ mode, objects }) =>
      (objects.get(namespace) ?? []).filter(
        (it) => !exclusionOf(it, settings) && isHandedDown(it, mode),
      ),
    );
  const byTenant = Map.groupBy(
    [...parents].filter((it) => !isRoot(it)),
    (name) => tenancyBelow(name, trees.managedAncestorsOf(name), isRoot).tenant,
  );
  return [...byTenant].flatMap(([tenant, namespaces]) => {
    const sources = namespaces
      .flatMap(sourcesIn)
      .filter(({ kind }) => kind !== 'ResourceQuota' && kind !== 'LimitRange');
    const bytes = sources.reduce((sum, it) => sum + sourceBytesOf(it, settings), 0);
    const usage = [
      ['maxSourcesPerTenant', sources.length],
      ['maxSourceMiBPerTenant', Math.ceil(bytes / 2 ** 20)],
    ] as const;
    return usage
      .filter(([limit, used]) => used > settings[limit])
      .map(([limit, used]): Found => {
        const detail = `tenants are over hierarchy.${limit}, so some of their objects would stop propagating`;
        return [`${tenant}: ${used}`, { detail, remedy: `raise it from ${settings[limit]}` }];
      });
  });
}
