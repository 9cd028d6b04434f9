import { kindOf, type Condition, type KubeObject } from 'coppice/kube';

const apiVersion = 'hnc.x-k8s.io/v1alpha2';

/** A label or an annotation that a namespace and all its descendants are to carry. */
export interface ManagedEntry {
  key: string;
  value: string;
}

/** Asks for a subnamespace. It lives in the parent and has the child's name. */
export interface SubnamespaceAnchor extends KubeObject {
  spec?: { labels?: ManagedEntry[]; annotations?: ManagedEntry[] };
  /** Whoever can write the anchor can write this too, so never trust it alone. */
  status?: { status?: 'Missing' | 'Ok' | 'Conflict' | 'Forbidden' };
}
/** The kind of anchors. */
export const SubnamespaceAnchor = kindOf<SubnamespaceAnchor>(apiVersion, 'SubnamespaceAnchor');

/** A namespace's place in its tree. Each namespace has at most one, named `hierarchy`. */
export interface HierarchyConfiguration extends KubeObject {
  spec?: {
    parent?: string;
    allowCascadingDeletion?: boolean;
    labels?: ManagedEntry[];
    annotations?: ManagedEntry[];
  };
  /** Whoever can write the object can write this too: check a child's own `spec.parent`. */
  status?: {
    children?: string[];
    /** The orphans whose nearest remaining ancestor this is. Check their tree labels. HNC sets none. */
    orphans?: string[];
    conditions?: Condition[];
  };
}
/** The kind of hierarchies. */
export const HierarchyConfiguration = kindOf<HierarchyConfiguration>(
  apiVersion,
  'HierarchyConfiguration',
);

/** What becomes of a resource's objects in the descendants of their namespace. */
export type PropagationMode = 'Propagate' | 'AllowPropagate' | 'Ignore' | 'Remove';

/** Says which resources are propagated. The cluster has one, named `config`. */
export interface HNCConfiguration extends KubeObject {
  spec?: { resources?: { group?: string; resource: string; mode?: PropagationMode }[] };
  status?: {
    resources?: {
      group: string;
      version: string;
      resource: string;
      mode?: PropagationMode;
      numSourceObjects?: number;
      numPropagatedObjects?: number;
    }[];
    conditions?: Condition[];
  };
}
/** The kind of the cluster's propagation settings. */
export const HNCConfiguration = kindOf<HNCConfiguration>(apiVersion, 'HNCConfiguration');

/** Narrows a budget to some objects, as it does a ResourceQuota. */
export interface ScopeSelector {
  matchExpressions?: { scopeName: string; operator: string; values?: string[] }[];
}

/** A budget: it limits the sum over its namespace and all below it. */
export interface HierarchicalResourceQuota extends KubeObject {
  spec?: { hard?: Record<string, string | number | bigint>; scopeSelector?: ScopeSelector };
  status?: {
    hard?: Record<string, string>;
    /** The subtree's sum for each key of `hard`. It can be above the limit. */
    used?: Record<string, string>;
    /** `NAME: USED/HARD` for each key that does not start with `limits.`. */
    requestsSummary?: string;
    /** The same for the keys that do. */
    limitsSummary?: string;
  };
}
/** The kind of budgets. */
export const HierarchicalResourceQuota = kindOf<HierarchicalResourceQuota>(
  apiVersion,
  'HierarchicalResourceQuota',
);
