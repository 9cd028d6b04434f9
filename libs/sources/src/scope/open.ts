import { addAbortListener } from 'node:events';
import { messageOf } from 'coppice/kube';
import { isSameScope, resolveScope } from './resolve.ts';
import type { ResolvedScope, ScopeContext, ScopeSource } from './scope.ts';

/**
 * Follows a scope source: yields the scope once it is known, then each time it differs. It ends
 * when the source does or the context's signal aborts, and throws what the source throws.
 *
 * An invalid first value is an error, since it is most likely a mistake in the configuration. A
 * later one is logged and counted, and the scope stays as it was.
 */
export async function* openScope(
  source: ScopeSource,
  context: ScopeContext,
): AsyncGenerator<ResolvedScope, void, undefined> {
  const closed = new AbortController();
  const signal = AbortSignal.any([context.signal, closed.signal]);
  let current: ResolvedScope | undefined;
  try {
    const values: unknown = typeof source === 'function' ? source({ ...context, signal }) : source;
    for await (const value of isAsyncIterable(values) ? until(signal, values) : [values]) {
      let next: ResolvedScope;
      try {
        next = resolveScope(value);
      } catch (cause) {
        if (!current) throw new TypeError(`invalid scope: ${messageOf(cause)}`, { cause });
        reportFailure(context, 'custom', cause);
        continue;
      }
      if (isSameScope(current, next)) continue;
      current = next;
      yield next;
    }
  } finally {
    closed.abort();
  }
}

/** Logs and counts a source's failure to learn the scope. */
export function reportFailure({ telemetry }: ScopeContext, source: string, err: unknown): void {
  telemetry.log.error({ source, err }, 'cannot read the scope; it stays as it was');
  telemetry.metrics
    .counter({
      name: 'coppice_scope_errors_total',
      help: 'Times that a scope source was unreadable or invalid, and the scope was left unchanged.',
      labels: ['source'],
    })
    .inc({ source });
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}

/** Ends when `signal` aborts, even if `values` pays it no heed. */
async function* until<T>(signal: AbortSignal, values: AsyncIterable<T>): AsyncGenerator<T> {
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
