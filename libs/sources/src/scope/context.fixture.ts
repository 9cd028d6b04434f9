import { allNamespaces } from 'coppice/cache';
import type { KubeClient } from 'coppice/kube';
import { createLogger, createTelemetry } from 'coppice/telemetry';
import { openScope } from './open.ts';
import type { ScopeContext, ScopeSource } from './scope.ts';

/** Follows a source, noting each scope as `all` or as its sorted names, with `=tenant` if it has one. */
export function follow(source: ScopeSource, parts: Partial<ScopeContext> = {}) {
  const stop = new AbortController();
  const problems: string[] = [];
  const write = (line: string) => problems.push(JSON.parse(line).problem ?? line);
  const telemetry = createTelemetry({
    log: createLogger({ level: 'warn', destination: { write } }),
  });
  const client = undefined as unknown as KubeClient;
  const context = { client, namespace: 'own', env: {}, telemetry, signal: stop.signal, ...parts };
  const seen: string[] = [];
  const done = (async () => {
    for await (const scope of openScope(source, context)) {
      const names =
        scope === allNamespaces ? ['all'] : [...scope].map(([n, t]) => (n === t ? n : `${n}=${t}`));
      seen.push(names.sort().join());
    }
    return seen;
  })();
  done.catch(() => undefined);
  return {
    seen,
    problems,
    done,
    metrics: telemetry.metrics,
    async [Symbol.asyncDispose]() {
      stop.abort();
      await done.catch(() => undefined);
    },
  };
}
