import { keyOf } from 'coppice/kube';
import type { HealthCheck } from 'coppice/sources';

/** Which of one tenant's checks exceed `limit`: the newest, so a new check never stops an old one. */
export function checksOverQuota(checks: readonly HealthCheck[], limit: number): HealthCheck[] {
  return checks.length > limit ? checks.toSorted(oldestFirst).slice(limit) : [];
}

function oldestFirst(a: HealthCheck, b: HealthCheck): number {
  const [first = '', second = ''] = [a.metadata.creationTimestamp, b.metadata.creationTimestamp];
  if (first !== second) return first < second ? -1 : 1;
  return keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1;
}
