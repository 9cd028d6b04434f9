import { once } from 'node:events';
import type { Runtime } from 'coppice/controller';
import type { Term } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { exportQueueGauges } from 'coppice/workqueue';

/** Exports, for one term, the figures that every replica would give alike and so must not all give. */
export async function exportMetrics(runtime: Runtime, { signal }: Term): Promise<void> {
  const { cache, redis, telemetry, tenantOf } = runtime;
  using _queues = redis && exportQueueGauges(redis, { telemetry });
  using checks = cache.watch(HealthCheck);
  using _health = telemetry.metrics.gauge(
    {
      name: 'coppice_health_checks',
      help: 'HealthChecks, by tenant and health.',
      labels: ['tenant', 'health'],
    },
    (set) => {
      for (const { metadata, status } of checks.list({ partial: true })) {
        set({ tenant: tenantOf(metadata.namespace ?? ''), health: status?.health ?? 'Unknown' }, 1);
      }
    },
  );
  if (!signal.aborted) await once(signal, 'abort');
}
