import { durationMs, type HealthCheck, type ObserveSettings } from 'coppice/sources';
import type { HealthSettings } from '../settings.ts';

/** A probe that hangs occupies one of the replica's slots for its whole time-out. */
const maxTimeoutMs = 30_000;

export const tooManyChecks = 'TooManyChecks';

export type LimitResult =
  { settings: ObserveSettings } | { refusal: { reason: string; message: string } };

/** The settings with which to observe a check, or the limit of the installation that it exceeds. */
export function checkLimits(
  { spec }: HealthCheck,
  limits: HealthSettings,
  isOverQuota: boolean,
): LimitResult {
  const { maxChecksPerTenant, minInterval } = limits;
  const { failureThreshold, successThreshold } = spec;
  const [intervalMs = 0, timeoutMs = 0, minIntervalMs = 1] = [
    spec.interval,
    spec.timeout,
    minInterval,
  ].map(durationMs);
  const refuse = (reason: string, message: string) => ({ refusal: { reason, message } });
  if (isOverQuota) {
    return refuse(
      tooManyChecks,
      `a tenant may have ${maxChecksPerTenant} HealthChecks; delete one, or have health.maxChecksPerTenant raised`,
    );
  }
  if (intervalMs < minIntervalMs) {
    return refuse(
      'IntervalTooShort',
      `spec.interval must be at least ${minInterval}, which is health.minInterval`,
    );
  }
  if (timeoutMs < 1 || timeoutMs > maxTimeoutMs) {
    return refuse('TimeoutOutOfRange', `spec.timeout must be from 1ms to ${maxTimeoutMs / 1000}s`);
  }
  return { settings: { intervalMs, minIntervalMs, timeoutMs, failureThreshold, successThreshold } };
}
