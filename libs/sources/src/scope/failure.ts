import { messageOf } from 'coppice/kube';
import type { ResolvedScope, ScopeContext } from './scope.ts';

/**
 * Makes a function that runs one reading of a source, and gives nothing if that throws. Each
 * failure is counted, and logged unless it repeats the one before. `source` labels the metric.
 */
export function tolerant(
  { telemetry }: ScopeContext,
  source: string,
  place: string,
): (
  read: () => ResolvedScope | undefined | Promise<ResolvedScope | undefined>,
) => Promise<ResolvedScope | undefined> {
  const errors = telemetry.metrics.counter({
    name: 'coppice_scope_errors_total',
    help: 'Times that a scope source was unreadable or invalid, and the scope was left as it was.',
    labels: ['source'],
  });
  errors.inc({ source }, 0);
  let lastProblem: string | undefined;
  return async (read) => {
    try {
      const scope = await read();
      lastProblem = undefined;
      return scope;
    } catch (error) {
      const problem = messageOf(error);
      errors.inc({ source });
      if (problem !== lastProblem) {
        telemetry.log.warn({ place, problem }, 'cannot read the scope; it stays as it was');
      }
      lastProblem = problem;
      return undefined;
    }
  };
}
