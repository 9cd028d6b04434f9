import type { KubeObject, Unstructured } from './object.ts';

/** A kind whose objects have the type `T`. Any object can also be passed as its own kind. */
export interface Kind<T extends KubeObject = Unstructured> {
  readonly apiVersion: string;
  readonly kind: string;
  /**
   * Checks an object against the kind's schema and fills in its defaults, or throws an error that
   * names the field. Controllers call it before each reconcile; the client and cache never do.
   */
  readonly parse?: (object: unknown) => T;
}

/** A resource by its plural. With no version, it is the one that the server prefers. */
export interface ResourceName {
  readonly group?: string;
  readonly version?: string;
  readonly resource: string;
}

/** A kind, or a resource as kubectl writes it: `configmaps`, `bundles.example.coppice.dev`. */
export type KindRef<T extends KubeObject = Unstructured> = Kind<T> | ResourceName | string;

/**
 * Gives a TypeScript type to a kind that is defined elsewhere. Nothing checks objects against it.
 */
export function kindOf<T extends KubeObject>(apiVersion: string, kind: string): Kind<T> {
  return { apiVersion, kind };
}

/** The API group in an `apiVersion`; the core group is the empty string. */
export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}

/** A kind as messages and metrics name it: `apps/v1/Deployment`, or `deployments.apps`. */
export function describeKind(ref: KindRef<KubeObject>): string {
  if (typeof ref === 'string') return ref;
  if ('kind' in ref) return `${ref.apiVersion}/${ref.kind}`;
  return [ref.resource, ref.version, ref.group].filter(Boolean).join('.');
}
