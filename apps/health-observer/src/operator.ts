import { Operator, type OperatorOptions } from 'coppice/controller';
import { annotationsChanged, generationChanged, HealthCheck, or } from 'coppice/sources';
import { treeScope } from 'coppice/tenancy';
import { exportMetrics } from './metrics.ts';
import { HealthObserver } from './observer.ts';

/**
 * The health observer, not yet started. Unless another scope is given, it covers the trees below the
 * roots, which are where the chart binds its role.
 */
export function healthOperator(options: Partial<OperatorOptions>): Operator {
  const name = options.name ?? 'coppice-health-observer';
  const observer = new HealthObserver(name);
  return new Operator({ scope: treeScope({ adopted: false }), ...options, name })
    .controller(HealthCheck, {
      when: or(generationChanged, annotationsChanged),
      sources: [observer.source],
      reconcile: (check, context) => observer.reconcile(check, context),
    })
    .task((runtime) => observer.run(runtime))
    .leaderTask('metrics', exportMetrics)
    .readyWhen(() => observer.problem());
}
