import type { Kind, KubeObject } from 'coppice/kube';

/**
 * Where a validating or mutating webhook is served, and when the API server is to call it. All but
 * `path` take effect through the configuration that `coppice manifests` renders.
 */
export interface AdmissionOptions {
  /** In place of the path that is made from the kind. */
  path?: string;
  /** `CREATE` and `UPDATE` by default. */
  operations?: readonly ('CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT')[];
  /**
   * What becomes of a request while the webhook cannot answer. By default it is `Fail` if every
   * resource is one of the operator's own CRDs, and otherwise `Ignore`.
   */
  failurePolicy?: 'Fail' | 'Ignore';
  /**
   * The resources to be called for, each as `PLURAL.GROUP`. Needed with a path in place of a kind,
   * and with a kind that is neither built in nor made by `defineKind`.
   */
  resources?: readonly string[];
}

/** One call of `validate` or `mutate`. */
export interface AdmissionRegistration extends Readonly<AdmissionOptions> {
  readonly type: 'validating' | 'mutating';
  readonly path: string;
  /** Missing if the webhook was given a path alone. */
  readonly kind?: Kind<KubeObject>;
}

/** One call of `convert`. */
export interface ConversionRegistration {
  readonly type: 'conversion';
  readonly hub: Kind<KubeObject>;
  readonly spoke: Kind<KubeObject>;
}

/** Something that a `Webhooks` serves, and that the API server must be told of. */
export type WebhookRegistration = AdmissionRegistration | ConversionRegistration;
