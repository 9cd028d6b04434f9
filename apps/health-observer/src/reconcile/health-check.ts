import type { Clock } from '#base';
import type { ReconcileContext, Reconciler } from 'coppice/controller';
import type { HealthCheck, Observers } from 'coppice/sources';
import { checkLimits, tooManyChecks } from '../plan/limits.ts';
import { isFieldChange, planStatus, reportOf, type HealthReport } from '../plan/status.ts';
import type { ObservedFields } from '../probe/fields.ts';
import type { ServiceProbe } from '../probe/prober.ts';
import type { QuotaTracker } from '../state/quota.ts';
import { TenantRateLimiter } from '../state/rate-limiter.ts';

/** A field that changes at every probe must not use up the API server's capacity for all tenants. */
const fieldChangesPerTenantPerSecond = 20;

const later = { requeueAfterMs: 1_000 };

/** Gives each HealthCheck that is within the limits an observer, and reports what that observes. */
export function healthCheckReconciler(
  observers: Observers<HealthCheck, ServiceProbe, ObservedFields>,
  quota: QuotaTracker,
  clock: Clock,
): Reconciler<HealthCheck> {
  const fieldChanges = new TenantRateLimiter(fieldChangesPerTenantPerSecond, clock);
  return async (check, context) => {
    const { tenant, signal } = context;
    // After a restart, a check must not seem within the quota just because others are not listed yet.
    const wasOverQuota = check.status?.conditions?.some((it) => it.reason === tooManyChecks);
    if (wasOverQuota && quota.isListing(tenant)) return later;
    const limits = checkLimits(check, quota.settings, await quota.isOverQuota(check));
    if ('refusal' in limits) {
      await observers.stop(check, { signal });
      writeStatus(check, { health: 'Unknown', ...limits.refusal }, context);
      return undefined;
    }
    const { service, http } = check.spec;
    const settings = { ...limits.settings, tenant, signal };
    const report = reportOf(await observers.observe(check, { service, http }, settings));
    if (isFieldChange(check, report) && !fieldChanges.tryConsume(tenant)) return later;
    writeStatus(check, report, context);
    return undefined;
  };
}

function writeStatus(
  check: HealthCheck,
  report: HealthReport,
  { setStatus, setCondition, event }: ReconcileContext<HealthCheck>,
): void {
  const plan = planStatus(check, report);
  if (!plan) return;
  setStatus(plan.status);
  setCondition(plan.condition);
  if (plan.event) event(plan.event);
}
