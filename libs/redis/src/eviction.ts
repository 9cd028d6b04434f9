import { infoField } from '#base';

/**
 * The eviction policy of a Redis, from each primary's answer to INFO. It is `noeviction` only if all
 * of them say so. Otherwise it is a policy that evicts, or `unknown`: some services hide the field.
 */
export function evictionPolicyOf(reports: readonly string[]): string {
  const policies = reports.map((report) => infoField(report, 'maxmemory_policy'));
  const evicting = policies.find((policy) => policy !== undefined && policy !== 'noeviction');
  const isKnown = policies.length > 0 && !policies.includes(undefined);
  return evicting ?? (isKnown ? 'noeviction' : 'unknown');
}
