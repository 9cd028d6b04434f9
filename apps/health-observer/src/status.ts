import { isDeepStrictEqual } from 'node:util';
import type { ReconcileContext } from 'coppice/controller';
import type { HealthCheck, Observation } from 'coppice/sources';
import type { Fields } from './probe/fields.ts';

export interface Verdict {
  health: 'Healthy' | 'Unhealthy' | 'Unknown';
  observed?: Fields;
  reason: string;
  message: string;
}

const conditionType = 'Healthy';
const conditionStatus = { Healthy: 'True', Unhealthy: 'False', Unknown: 'Unknown' } as const;
const pending = 'Pending';

export function verdictOn({ value, failure }: Observation<Fields>): Verdict {
  if (failure !== undefined)
    return { health: 'Unhealthy', reason: 'ProbeFailed', message: failure };
  if (!value) return { health: 'Unknown', reason: pending, message: 'too few probes to tell' };
  const observed = Object.keys(value).length > 0 ? value : undefined;
  return { health: 'Healthy', observed, reason: 'ProbeSucceeded', message: '' };
}

export function isFieldChange({ status }: HealthCheck, { health, observed }: Verdict): boolean {
  return (
    health === 'Healthy' &&
    status?.health === health &&
    !isDeepStrictEqual(status.observed, observed)
  );
}

/** Writes status and an Event if the verdict is news. Each write wakes the check's owner. */
export function report(
  { status = {} }: HealthCheck,
  { health, observed, reason, message }: Verdict,
  { setStatus, setCondition, event }: ReconcileContext<HealthCheck>,
): void {
  // A new check has no verdict yet, and an old one's outlasts the loss of the observers' state.
  if (reason === pending && status.health !== 'Unknown') return;
  const condition = status.conditions?.find(({ type }) => type === conditionType);
  const isSameHealth = status.health === health && condition?.reason === reason;
  const isSameRefusal = health !== 'Unknown' || condition?.message === message;
  if (isSameHealth && isSameRefusal && isDeepStrictEqual(status.observed, observed)) return;

  setStatus({ health, observed });
  setCondition({
    type: conditionType,
    status: conditionStatus[health],
    reason,
    message,
    // It would have to be rewritten after each change of spec, with nothing to tell.
    observedGeneration: undefined,
  });
  if (reason === pending) return;
  if (health !== 'Healthy') {
    event({ type: 'Warning', reason: health === 'Unknown' ? reason : health, message });
  } else if (isSameHealth) {
    event({ reason: 'FieldChanged', message: describeChange(status.observed, observed) });
  } else {
    event({ reason: health, message: 'the probe succeeds' });
  }
}

function describeChange(before: Fields = {}, after: Fields = {}): string {
  const [was, is] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const show = (value?: string) => (value === undefined ? 'absent' : JSON.stringify(value));
  return [...new Set([...was.keys(), ...is.keys()])]
    .filter((name) => was.get(name) !== is.get(name))
    .map((name) => `${name}: ${show(was.get(name))} to ${show(is.get(name))}`)
    .join('; ');
}
