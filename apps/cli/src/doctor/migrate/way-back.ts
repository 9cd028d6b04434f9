import type { Unstructured } from 'coppice/kube';
import { exclusionOf, hnc, originOf } from 'coppice/tenancy';
import type { ClusterTrees } from '../cluster-trees.ts';
import { faultsByCause, note, type Cause, type CheckResult } from '../finding.ts';
import { hasSeveralSelectors, hncSelectorError } from './hnc-selectors.ts';
import { inheritancesOf, isHandedDown } from './inheritance.ts';
import { describeObject, type Propagated } from './propagated.ts';

const causes = {
  selector: {
    detail: 'HNC cannot parse these selectors, and would delete the copies',
    remedy: 'rewrite each as shown',
  },
  finalizer: {
    detail: 'HNC copies no object that has a finalizer, and would delete the copies of these',
    remedy: 'remove the finalizers, or give each descendant an object of its own',
  },
  conflict: {
    detail: 'HNC would overwrite these with the sources above them',
    remedy: 'rename each, or exclude its namespace with a selector on the source',
  },
  labelled: {
    detail: 'HNC would take these for copies, and delete or overwrite them',
    remedy: `have whatever makes them leave out the label ${hnc.labels.inheritedFrom}`,
  },
  copied: {
    detail: 'HNC would copy these, which Coppice keeps where they are',
    remedy: `annotate each with ${hnc.annotations.none}=true`,
  },
} satisfies Record<string, Cause>;

/** What HNC v1.1 would delete, overwrite or copy if it took the cluster back. */
export function judgeWayBack(
  trees: ClusterTrees,
  propagated: readonly Propagated[],
): CheckResult[] {
  const faults = faultsByCause(
    propagated.flatMap((it) => [...judgeObjects(trees, it), ...judgeInheritances(trees, it)]),
  );
  const several = propagated.flatMap((resource) =>
    objectsOf(trees, resource)
      .filter(hasSeveralSelectors)
      .map((it) => describeObject(resource, it)),
  );
  if (several.length === 0) return faults;
  const detail = 'these have several selectors, so HNC would refuse to create them again';
  return [...faults, note(detail, 'keep one selector on each', several)];
}

function objectsOf(trees: ClusterTrees, { objects }: Propagated): Unstructured[] {
  return trees.members().flatMap((namespace) => objects.get(namespace) ?? []);
}

function* judgeObjects(trees: ClusterTrees, resource: Propagated): Generator<[string, Cause]> {
  const parents = trees.parents();
  for (const object of objectsOf(trees, resource)) {
    const { namespace = '', labels = {} } = object.metadata;
    const name = describeObject(resource, object);
    const error = hncSelectorError(object);
    if (hnc.labels.inheritedFrom in labels) {
      if (originOf(object) === undefined) yield [name, causes.labelled];
    } else if (error) yield [`${name}: ${error}`, causes.selector];
    else if (parents.has(namespace) && onlyHncCopies(object, resource.mode)) {
      yield [name, causes.copied];
    }
  }
}

function* judgeInheritances(trees: ClusterTrees, resource: Propagated): Generator<[string, Cause]> {
  for (const { existing, source } of inheritancesOf(trees, resource)) {
    if (!existing || !source) continue;
    const isSkipped = Boolean(source.metadata.finalizers?.length);
    if (originOf(existing) !== undefined) {
      if (isSkipped) yield [describeObject(resource, source), causes.finalizer];
    } else if (!isSkipped) yield [describeObject(resource, existing), causes.conflict];
  }
}

/** `hierarchy.noPropagationLabels` is left aside, since HNC has a flag for it. */
function onlyHncCopies(object: Unstructured, mode: Propagated['mode']): boolean {
  const { name, labels = {}, annotations = {}, finalizers = [] } = object.metadata;
  const hncSkips =
    finalizers.length > 0 ||
    'openshift.io/description' in annotations ||
    labels['cattle.io/creator'] === 'norman' ||
    ['kubernetes.io/service-account-token', 'helm.sh/release.v1'].some(
      (it) => it === object.type,
    ) ||
    // The last goes with the uninstall.
    ['kube-root-ca.crt', 'istio-ca-root-cert', 'coppice-hierarchy-watcher'].includes(name);
  const isExcluded = exclusionOf(object, { noPropagationLabels: [] }) !== undefined;
  return isExcluded && !hncSkips && isHandedDown(object, mode);
}

/** The flags with which HNC goes on doing what these values do. */
export function hncFlagsFor({ settings }: ClusterTrees): string[] {
  const patterns = Object.entries({
    'managed-namespace-label': settings.managedLabels.pattern(),
    'managed-namespace-annotation': settings.managedAnnotations.pattern(),
  }).filter(([, pattern]) => pattern !== '^(?:)$');
  return [
    // HNC adds the anchors itself.
    ...patterns.map(([flag, pattern]) => `--${flag}=${pattern.slice(1, -1)}`),
    ...settings.noPropagationLabels.map((it) => `--nopropagation-label=${it}`),
    ...settings.unpropagatedLabels.map((it) => `--unpropagated-label=${it}`),
    ...settings.unpropagatedAnnotations.map((it) => `--unpropagated-annotation=${it}`),
  ];
}
