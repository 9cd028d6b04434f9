import { messageOf } from 'coppice/kube';
import type { ResolvedScope, ScopeContext } from './scope.ts';

/**
 * Makes a function that runs one read of a scope source, and returns `undefined` if the read
 * throws, so that the scope stays as it was. Each failure is counted under the label `source`, and
 * logged with `location` unless it repeats the previous one.
 */
export function skipFailedReads(
  { telemetry }: ScopeContext,
  source: string,
  location: string,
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
        telemetry.log.warn({ location, problem }, 'cannot read the scope; it stays as it was');
      }
      lastProblem = problem;
      return undefined;
    }
  };
}
