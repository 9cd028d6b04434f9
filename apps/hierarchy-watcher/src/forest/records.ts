import type { Namespace } from 'coppice/kube';
import type { HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';

/** The objects that make up the trees, with no interpretation. */
export interface Records {
  readonly namespace: (name: string) => Namespace | undefined;
  readonly hierarchy: (namespace: string) => HierarchyConfiguration | undefined;
  readonly anchorsIn: (namespace: string) => SubnamespaceAnchor[];
  readonly anchorsNamed: (name: string) => SubnamespaceAnchor[];
  /** The anchors whose status is not `Ok`. */
  readonly unsettledAnchors: () => SubnamespaceAnchor[];
  /** At least every namespace that names `parent` as its parent, in any way. */
  readonly claimants: (parent: string) => string[];
  /** How many namespaces carry the tree label of `name`. */
  readonly countLabelled: (name: string) => number;
  /** A ClusterRoleBinding with a subject in the namespace, if there is one. */
  readonly bindingWithSubjectIn: (namespace: string) => string | undefined;
  /** Whether the CRD of hierarchies is being deleted or is gone, so that no parent is certain. */
  readonly hierarchiesAreGoing: () => boolean;
}

/** What is known of one namespace more recently than the cache knows it. */
export interface Sighting {
  readonly namespace?: Namespace;
  readonly hierarchy?: HierarchyConfiguration;
}

/** `records` with the sightings in place of what it holds for those names. */
export function overlay(records: Records, sightings: ReadonlyMap<string, Sighting>): Records {
  return {
    ...records,
    namespace: (name) =>
      sightings.has(name) ? sightings.get(name)?.namespace : records.namespace(name),
    hierarchy: (name) =>
      sightings.has(name) ? sightings.get(name)?.hierarchy : records.hierarchy(name),
    claimants: (parent) => [...records.claimants(parent), ...sightings.keys()],
  };
}
