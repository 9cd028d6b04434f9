import { backoffMs } from '#base';
import { ConnectionError } from '../errors.ts';
import { RefusedStream } from './exchange.ts';

const maxAttempts = 8;
const maxWaitMs = 60_000;

/**
 * How long to wait before sending a refused request again, or `undefined` to give up. Only a
 * server that asks for it gets a second try, as only then is a write known not to have been made.
 */
export function retryDelayMs(
  status: number,
  retryAfter: string | undefined,
  attempt: number,
): number | undefined {
  const invited = status === 429 || (status >= 500 && retryAfter !== undefined);
  if (!invited || attempt >= maxAttempts) return undefined;
  const header = retryAfter ?? '';
  const askedMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  if (Number.isNaN(askedMs)) return backoffMs(attempt, { baseMs: 250, maxMs: 8_000 });
  return askedMs > maxWaitMs ? undefined : Math.max(askedMs, 0) * (1 + Math.random() / 4);
}

/** The same, for a request that got no answer. */
export function resendDelayMs(error: unknown, method: string, attempt: number): number | undefined {
  if (!(error instanceof ConnectionError) || attempt >= maxAttempts) return undefined;
  if (error.cause instanceof RefusedStream) return backoffMs(attempt, { baseMs: 5, maxMs: 1_000 });
  // A pooled connection may have died unnoticed. A read can safely try another.
  return method === 'GET' && attempt === 1 ? 0 : undefined;
}
