import type { KubeClient } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import { z } from 'zod';

/** What every webhook handler is given. */
export interface CallContext {
  /**
   * Reads from the API server: a call can concern any namespace, and can come before caches sync.
   * Its lists share the limit on memory of the request's tenant, as a reconcile's do.
   */
  readonly client: KubeClient;
  readonly log: Logger;
  /** The path that was called. It shows what a `*` in the webhook's path stood for. */
  readonly path: string;
  /** Aborts when the API server stops waiting, or the call times out. */
  readonly signal: AbortSignal;
}

/** The handler of one path. */
export interface Route {
  readonly maxBodyBytes: number;
  answer(review: unknown, context: CallContext): Promise<object>;
}

/** Ends a call with an HTTP error, which the API server treats as the webhook's failure. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Checks the body of a call. `name` is what it should be, such as `an AdmissionReview`. */
export function parseReview<T>(schema: z.ZodType<T>, body: unknown, name: string): T {
  const { success, data, error } = schema.safeParse(body);
  if (success) return data;
  const [problem] = error.issues.map(
    ({ path, message }) => `${z.core.toDotPath(path)}: ${message}`,
  );
  throw new HttpError(400, `the body is not ${name}: ${problem ?? ''}`);
}
