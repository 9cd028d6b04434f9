import { retry, systemClock } from '#base';
import {
  AlreadyExistsError,
  ApiError,
  messageOf,
  UnknownKindError,
  type KubeClient,
} from 'coppice/kube';
import { SelfNamespaceReview, type OwnNamespace } from 'coppice/tenancy';

/** The caller's own namespaces at one moment. */
export interface OwnNamespaces {
  digest: string;
  namespaces: OwnNamespace[];
}

/** The cluster does not tell this caller their namespaces, and asking again would not help. */
export class NoReviewError extends Error {
  constructor(why: string, options?: ErrorOptions) {
    super(`cannot find your namespaces: ${why}`, options);
  }
}

const startingTimeoutMs = 60_000;

/**
 * Asks the hierarchy watcher once. Resolves with `known` itself if that still holds. Rejects with
 * `NoReviewError`, or with the failure of the request.
 */
export async function reviewNamespaces(
  client: KubeClient,
  known?: OwnNamespaces,
): Promise<OwnNamespaces> {
  const { apiVersion, kind } = SelfNamespaceReview;
  const spec = { knownDigest: known?.digest };
  const { status } = await client
    .create<SelfNamespaceReview>(
      { apiVersion, kind, metadata: { name: 'self' }, spec },
      { dryRun: true },
    )
    .catch((error: unknown) => {
      throw explain(error);
    });
  if (known && status?.digest === known.digest) return known;
  if (status?.namespaces) return { digest: status.digest, namespaces: status.namespaces };
  throw new NoReviewError(
    "Coppice's webhook gave no answer; try again, if Coppice is still installed",
  );
}

/** Like `reviewNamespaces`, but waits up to a minute for a watcher that says that it is starting. */
export function findOwnNamespaces(client: KubeClient): Promise<OwnNamespaces> {
  return retry(() => reviewNamespaces(client), {
    clock: systemClock,
    timeoutMs: startingTimeoutMs,
    backoff: { baseMs: 250, maxMs: 2000 },
    shouldRetry: (error) => error instanceof ApiError && error.status === 503,
  });
}

function explain(cause: unknown): unknown {
  const because = (why: string) => new NoReviewError(why, { cause });
  if (cause instanceof UnknownKindError) {
    return because('only Coppice in manage mode can list them, and this cluster does not run it');
  }
  if (cause instanceof AlreadyExistsError) {
    return because(
      'a review was stored; have an admin run: kubectl delete selfnamespacereview self',
    );
  }
  if (cause instanceof ApiError && [400, 403, 404, 422].includes(cause.status)) {
    return because(
      `that needs Coppice in manage mode, and RBAC and admission rules that let you create a SelfNamespaceReview (${messageOf(cause)})`,
    );
  }
  return cause;
}
