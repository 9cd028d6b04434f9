import { Wakeup } from '#base';
import { allNamespaces } from 'coppice/cache';
import { followNamespaces } from './cluster.ts';
import { openScope } from './open.ts';
import type { ResolvedScope, ScopeContext, ScopeSource } from './scope.ts';

/**
 * A scope source with every namespace of any of `sources`. A namespace has the tenant of the first
 * source that includes it. The union is unknown until every source is known, is the whole cluster
 * if one of them is, and throws what any of them throws.
 */
export function unionScope(...sources: [ScopeSource, ...ScopeSource[]]): ScopeSource {
  return async function* (context) {
    const wakeup = new Wakeup();
    using stack = new DisposableStack();
    const members = sources.map((source) =>
      stack.use(new ScopeSubscription(source, context, wakeup)),
    );
    while (await wakeup.wait({ signal: context.signal })) {
      const ended = members.every((member) => member.ended);
      const scopes = members.map((member) => member.latest());
      const maps = scopes.filter((scope) => typeof scope === 'object');
      if (scopes.every((scope) => scope !== undefined)) {
        yield maps.length < scopes.length
          ? allNamespaces
          : new Map(maps.reverse().flatMap((map) => [...map]));
      }
      if (ended) return;
    }
  };
}

/**
 * A scope source with the namespaces of `source` that `keep` accepts. It throws what either of them
 * throws. While `source` is `allNamespaces` it must learn their names, so it then needs `list` and
 * `watch` on namespaces.
 */
export function filterScope(
  source: ScopeSource,
  keep: (namespace: string, tenant: string) => boolean,
): ScopeSource {
  return async function* (context) {
    const wakeup = new Wakeup();
    using unfiltered = new ScopeSubscription(source, context, wakeup);
    let cluster: ScopeSubscription | undefined;
    try {
      while (await wakeup.wait({ signal: context.signal })) {
        const { ended } = unfiltered;
        let scope = unfiltered.latest();
        if (scope === allNamespaces) {
          cluster ??= new ScopeSubscription(followNamespaces(''), context, wakeup);
          scope = cluster.latest();
        } else {
          cluster?.[Symbol.dispose]();
          cluster = undefined;
        }
        if (typeof scope === 'object')
          yield new Map(scope.entries().filter((entry) => keep(...entry)));
        if (ended && !cluster) return;
      }
    } finally {
      cluster?.[Symbol.dispose]();
    }
  };
}

/**
 * Keeps the latest scope of one scope source, and wakes a loop when it changes or the source ends.
 */
class ScopeSubscription implements Disposable {
  ended = false;
  readonly #stop = new AbortController();
  #scope: ResolvedScope | undefined;
  #failure: { error: unknown } | undefined;

  constructor(source: ScopeSource, context: ScopeContext, wakeup: Wakeup) {
    const signal = AbortSignal.any([context.signal, this.#stop.signal]);
    void this.#follow(openScope(source, { ...context, signal }), wakeup);
  }

  /** `undefined` until the first scope. Throws what the source threw. */
  latest(): ResolvedScope | undefined {
    if (this.#failure) throw this.#failure.error;
    return this.#scope;
  }

  [Symbol.dispose](): void {
    this.#stop.abort();
  }

  async #follow(scopes: AsyncIterable<ResolvedScope>, wakeup: Wakeup): Promise<void> {
    try {
      for await (const scope of scopes) {
        this.#scope = scope;
        wakeup.wake();
      }
      if (!this.#scope) throw new Error('a scope source ended without giving a scope');
    } catch (error) {
      this.#failure = { error };
    }
    this.ended = true;
    wakeup.wake();
  }
}
