import type { KubeObject, Unstructured } from 'coppice/kube';
import type { CallContext } from './route.ts';

/** Who made the request, as the API server authenticated them. */
export interface UserInfo {
  username: string;
  uid?: string;
  groups: string[];
  extra?: Record<string, string[]>;
}

/** The fields that an admission request has for every operation. */
export interface RequestDetails extends CallContext {
  readonly kind: { group: string; version: string; kind: string };
  readonly resource: { group: string; version: string; resource: string };
  readonly subResource?: string;
  /** Empty while an object has only a `generateName`. */
  readonly name: string;
  readonly namespace?: string;
  readonly userInfo: UserInfo;
  /** If true, nothing will be stored, so the handler must have no side effects either. */
  readonly dryRun: boolean;
  /** Shows the user a warning, whether or not the request is admitted. */
  readonly warn: (message: string) => void;
}

/** A write that a mutating webhook can change. */
export type MutationRequest<T extends KubeObject = Unstructured> = RequestDetails &
  (
    | { readonly operation: 'CREATE'; readonly object: T; readonly oldObject?: undefined }
    | { readonly operation: 'UPDATE'; readonly object: T; readonly oldObject: T }
  );

/** A request that the API server asks about. Test `operation` to learn which objects it has. */
export type AdmissionRequest<T extends KubeObject = Unstructured> =
  | MutationRequest<T>
  | (RequestDetails & { readonly object?: undefined } & (
        | { readonly operation: 'DELETE'; readonly oldObject: T }
        | { readonly operation: 'CONNECT'; readonly oldObject?: undefined }
      ));

/** Admits a request by returning, and denies it by throwing a {@link Denial}. */
export type Validator<T extends KubeObject = Unstructured> = (
  request: AdmissionRequest<T>,
) => void | Promise<void>;

/** Changes `request.object` in place, or returns the object to store. It can throw a `Denial`. */
export type Mutator<T extends KubeObject = Unstructured> =
  | ((request: MutationRequest<T>) => T | undefined | Promise<T | undefined>)
  | ((request: MutationRequest<T>) => void | Promise<void>);

const reasons: Record<number, string> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  409: 'Conflict',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
};

/**
 * Throw this from a handler to deny the request, with a message for the user. Any other error is a
 * failure of the webhook, and its `failurePolicy` then decides whether the request is admitted. Such
 * an error is logged and never sent, since it could hold a credential.
 */
export class Denial extends Error {
  override readonly name = 'Denial';
  /** The HTTP status that the user gets: 403 by default. */
  readonly code: number;
  /** Kubernetes' word for the cause. By default it is the usual one for `code`. */
  readonly reason: string | undefined;

  constructor(message: string, { code = 403, reason }: { code?: number; reason?: string } = {}) {
    super(message);
    this.code = code;
    this.reason = reason ?? reasons[code];
  }
}
