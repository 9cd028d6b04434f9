import { backoffMs } from '#base';
import { ConnectionError } from '../errors.ts';
import { RefusedStreamError } from './exchange.ts';

const maxAttempts = 8;
const maxWaitMs = 60_000;

/**
 * How long to wait before retrying a request that got an error status, or `undefined` to give up.
 * It is retried only if the server asks for that (429, or 5xx with Retry-After), since only then is
 * a write known not to have been made.
 */
export function retryDelayMs(
  status: number,
  retryAfter: string | undefined,
  attempt: number,
): number | undefined {
  const retryRequested = status === 429 || (status >= 500 && retryAfter !== undefined);
  if (!retryRequested || attempt >= maxAttempts) return undefined;
  const header = retryAfter ?? '';
  const askedMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  if (Number.isNaN(askedMs)) return backoffMs(attempt, { baseMs: 250, maxMs: 8_000 });
  return askedMs > maxWaitMs ? undefined : Math.max(askedMs, 0) * (1 + Math.random() / 4);
}

/** Like `retryDelayMs`, for a request that got no answer. */
export function resendDelayMs(error: unknown, method: string, attempt: number): number | undefined {
  if (!(error instanceof ConnectionError) || attempt >= maxAttempts) return undefined;
  if (error.cause instanceof RefusedStreamError)
    return backoffMs(attempt, { baseMs: 5, maxMs: 1_000 });
  // A pooled connection may have died unnoticed. A read can safely try another.
  return method === 'GET' && attempt === 1 ? 0 : undefined;
}
