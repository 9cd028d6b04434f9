import { untilAborted } from '#base';
import type { Runtime } from 'coppice/controller';
import type { Term } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { exportQueueGauges } from 'coppice/workqueue';

/** Exports the figures that every replica would report alike, from the leader, until its term ends. */
export async function exportMetrics(runtime: Runtime, { signal }: Term): Promise<void> {
  const { cache, client, namespace, redis, telemetry, tenantOf } = runtime;
  using _queues = redis && exportQueueGauges(redis, { telemetry, roster: { client, namespace } });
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
  await untilAborted(signal);
}
