import { addAbortListener } from 'node:events';
import { messageOf } from 'coppice/kube';
import { skipFailedReads } from './read-errors.ts';
import { isSameScope, resolveScope } from './resolve.ts';
import type { ResolvedScope, ScopeContext, ScopeSource } from './scope.ts';

/**
 * Follows a scope source: yields the scope once it is known, then each time it differs. It ends
 * when the source does or the context's signal aborts, and throws what the source throws.
 *
 * An invalid first value throws a `TypeError`, since it is most likely a mistake in the
 * configuration. A later one is logged and counted, and the scope stays as it was.
 */
export async function* openScope(
  source: ScopeSource,
  context: ScopeContext,
): AsyncGenerator<ResolvedScope, void, undefined> {
  const closed = new AbortController();
  const signal = AbortSignal.any([context.signal, closed.signal]);
  const tryRead = skipFailedReads(context, 'custom', 'the scope source');
  let current: ResolvedScope | undefined;
  try {
    const values: unknown = typeof source === 'function' ? source({ ...context, signal }) : source;
    for await (const value of isAsyncIterable(values)
      ? iterateUntilAborted(signal, values)
      : [values]) {
      const next = current ? await tryRead(() => resolveScope(value)) : firstScope(value);
      if (!next || isSameScope(current, next)) continue;
      current = next;
      yield next;
    }
  } finally {
    closed.abort();
  }
}

function firstScope(value: unknown): ResolvedScope {
  try {
    return resolveScope(value);
  } catch (cause) {
    throw new TypeError(`invalid scope: ${messageOf(cause)}`, { cause });
  }
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}

/** Yields `values` until `signal` aborts, even if their iterator ignores the signal. */
async function* iterateUntilAborted<T>(
  signal: AbortSignal,
  values: AsyncIterable<T>,
): AsyncGenerator<T> {
  const iterator = values[Symbol.asyncIterator]();
  try {
    while (!signal.aborted) {
      const step = Promise.withResolvers<IteratorResult<T> | undefined>();
      const listener = addAbortListener(signal, () => step.resolve(undefined));
      iterator.next().then(step.resolve, step.reject);
      const result = await step.promise.finally(() => listener[Symbol.dispose]());
      if (!result || result.done) return;
      yield result.value;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    // Not awaited: a generator that is waiting for something cannot return until that comes.
    iterator.return?.().catch(() => undefined);
  }
}
