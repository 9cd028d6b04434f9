import { allNamespaces } from 'coppice/cache';
import { Bell } from './bell.ts';
import { followNamespaces } from './cluster.ts';
import { openScope } from './open.ts';
import type { ResolvedScope, ScopeContext, ScopeSource } from './scope.ts';

/**
 * Every namespace of any of the sources, with its tenant from the first that has it. The union is
 * unknown until each source is known, and fails if any does.
 */
export function unionScope(...sources: [ScopeSource, ...ScopeSource[]]): ScopeSource {
  return async function* (context) {
    const bell = new Bell();
    using stack = new DisposableStack();
    const members = sources.map((source) => stack.use(new Follower(source, context, bell)));
    while (await bell.next(context.signal)) {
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
 * The namespaces of `source` that `keep` accepts. To filter the whole cluster it must learn the
 * names, so while `source` is `allNamespaces` it needs `list` and `watch` on namespaces.
 */
export function filterScope(
  source: ScopeSource,
  keep: (namespace: string, tenant: string) => boolean,
): ScopeSource {
  return async function* (context) {
    const bell = new Bell();
    using given = new Follower(source, context, bell);
    let cluster: Follower | undefined;
    try {
      while (await bell.next(context.signal)) {
        const { ended } = given;
        let scope = given.latest();
        if (scope === allNamespaces) {
          cluster ??= new Follower(followNamespaces(''), context, bell);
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

/** Holds a source's latest scope, and rings when that changes or the source ends. */
class Follower implements Disposable {
  ended = false;
  readonly #stop = new AbortController();
  #scope: ResolvedScope | undefined;
  #failure: { error: unknown } | undefined;

  constructor(source: ScopeSource, context: ScopeContext, bell: Bell) {
    const signal = AbortSignal.any([context.signal, this.#stop.signal]);
    void this.#follow(openScope(source, { ...context, signal }), bell);
  }

  /** Throws what the source threw. */
  latest(): ResolvedScope | undefined {
    if (this.#failure) throw this.#failure.error;
    return this.#scope;
  }

  [Symbol.dispose](): void {
    this.#stop.abort();
  }

  async #follow(scopes: AsyncIterable<ResolvedScope>, bell: Bell): Promise<void> {
    try {
      for await (const scope of scopes) {
        this.#scope = scope;
        bell.ring();
      }
      if (!this.#scope) throw new Error('a scope source ended without giving a scope');
    } catch (error) {
      this.#failure = { error };
    }
    this.ended = true;
    bell.ring();
  }
}
