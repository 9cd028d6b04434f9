import { kindOf, type KubeObject } from 'coppice/kube';

/** A namespace of a tree that a user has been let into. */
export interface OwnNamespace {
  name: string;
  /** Left out unless the parent is the user's too. */
  parent?: string;
}

/**
 * Asks for the caller's own namespaces in the trees. Create it as a dry run, with the name `self`,
 * and the hierarchy watcher fills in the status. It is served only in `manage` mode.
 */
export interface SelfNamespaceReview extends KubeObject {
  spec?: {
    /** The digest of an earlier answer. While that still holds, the namespaces are left out. */
    knownDigest?: string;
  };
  status?: {
    digest: string;
    /** Sorted by name. */
    namespaces?: OwnNamespace[];
  };
}

export const SelfNamespaceReview = kindOf<SelfNamespaceReview>(
  'coppice.dev/v1alpha1',
  'SelfNamespaceReview',
);
