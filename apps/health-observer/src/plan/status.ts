import { isDeepStrictEqual } from 'node:util';
import type { EventDetails } from 'coppice/controller';
import type { ConditionUpdate } from 'coppice/kube';
import type { HealthCheck, Observation } from 'coppice/sources';
import type { ObservedFields } from '../probe/fields.ts';

/** What there is to say about a check: from its probes, or from a limit that it exceeds. */
export interface HealthReport {
  health: 'Healthy' | 'Unhealthy' | 'Unknown';
  observed?: ObservedFields;
  reason: string;
  message: string;
}

const conditionType = 'Healthy';
const conditionStatus = { Healthy: 'True', Unhealthy: 'False', Unknown: 'Unknown' } as const;
const pending = 'Pending';

export function reportOf({ value, failure }: Observation<ObservedFields>): HealthReport {
  if (failure !== undefined)
    return { health: 'Unhealthy', reason: 'ProbeFailed', message: failure };
  if (!value) return { health: 'Unknown', reason: pending, message: 'too few probes to tell' };
  const observed = Object.keys(value).length > 0 ? value : undefined;
  return { health: 'Healthy', observed, reason: 'ProbeSucceeded', message: '' };
}

/** Whether the check stays Healthy, and only a picked field differs from its status. */
export function isFieldChange(
  { status }: HealthCheck,
  { health, observed }: HealthReport,
): boolean {
  return (
    health === 'Healthy' &&
    status?.health === health &&
    !isDeepStrictEqual(status.observed, observed)
  );
}

export interface StatusPlan {
  status: Pick<HealthReport, 'health' | 'observed'>;
  condition: ConditionUpdate;
  event?: EventDetails;
}

/** What to write, or `undefined` if the status is up to date. Each write wakes the check's owner. */
export function planStatus(
  { status = {} }: HealthCheck,
  { health, observed, reason, message }: HealthReport,
): StatusPlan | undefined {
  // Too few probes is no news: a new check gets no status yet, and an old one keeps its own when
  // the observers' state is lost. It replaces only a report of an exceeded limit.
  if (reason === pending && status.health !== 'Unknown') return undefined;
  const old = status.conditions?.find(({ type }) => type === conditionType);
  const isSameHealth = status.health === health && old?.reason === reason;
  const isSameRefusal = health !== 'Unknown' || old?.message === message;
  if (isSameHealth && isSameRefusal && isDeepStrictEqual(status.observed, observed))
    return undefined;

  const condition = {
    type: conditionType,
    status: conditionStatus[health],
    reason,
    message,
    // Keeping it current would cost a write after each change of spec, with nothing to report.
    observedGeneration: undefined,
  };
  const plan = { status: { health, observed }, condition };
  if (reason === pending) return plan;
  if (health !== 'Healthy') {
    const eventReason = health === 'Unknown' ? reason : health;
    return { ...plan, event: { type: 'Warning', reason: eventReason, message } };
  }
  const event = isSameHealth
    ? { reason: 'FieldChanged', message: describeChange(status.observed, observed) }
    : { reason: health, message: 'the probe succeeds' };
  return { ...plan, event };
}

function describeChange(before: ObservedFields = {}, after: ObservedFields = {}): string {
  const [was, is] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const show = (value?: string) => (value === undefined ? 'absent' : JSON.stringify(value));
  return [...new Set([...was.keys(), ...is.keys()])]
    .filter((name) => was.get(name) !== is.get(name))
    .map((name) => `${name}: ${show(was.get(name))} to ${show(is.get(name))}`)
    .join('; ');
}
