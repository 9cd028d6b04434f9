import { infoField, primariesOf } from '#base';
import { messageOf } from 'coppice/kube';
import { evictionPolicyOf, type RedisClient, type RedisConnection } from 'coppice/redis';
import { checkVersion, fault, pass, type Finding, type CheckResult } from './finding.ts';

/** Gives one field of INFO, from each primary. */
type InfoField = (name: string) => (string | undefined)[];

const nearlyFull = 0.9;

/** Checks Redis's version, eviction policy, memory and rules. Rejects if a primary cannot be reached. */
export async function checkRedis({ client, namespace }: RedisConnection): Promise<Finding[]> {
  const nodes = primariesOf(client);
  const findings = judgeRedis(await Promise.all(nodes.map((node) => node.info())));
  if (namespace !== undefined || (await mayScan(client))) return findings;
  const detail = "the Redis user may not SCAN, so operators' queues have no metrics or alerts";
  const remedy = 'give the user platform the rules in docs/examples/redis-users.acl';
  return [...findings, { check: 'Rules', ...fault(detail, remedy) }];
}

function mayScan(client: RedisClient): Promise<boolean> {
  return client.scan(0, 'COUNT', 1).then(
    () => true,
    (error: unknown) => !messageOf(error).startsWith('NOPERM'),
  );
}

/** Takes each primary's answer to INFO. */
export function judgeRedis(reports: string[]): Finding[] {
  const field: InfoField = (name) => reports.map((report) => infoField(report, name));
  const version = field('valkey_version')[0] ?? field('redis_version')[0] ?? 'unknown';
  return [
    { check: 'Redis', ...checkVersion('Redis', version) },
    { check: 'Eviction', ...judgeEviction(evictionPolicyOf(reports)) },
    { check: 'Memory', ...judgeMemory(field) },
  ];
}

function judgeEviction(policy: string): CheckResult {
  if (policy === 'noeviction') return pass(policy);
  return policy === 'unknown'
    ? fault(
        'unknown: Redis does not report its policy',
        "make sure that maxmemory-policy is noeviction in your provider's settings",
      )
    : fault(`${policy} can drop queued keys`, 'set maxmemory-policy to noeviction');
}

function judgeMemory(field: InfoField): CheckResult {
  const limits = field('maxmemory').map(Number);
  const shares = field('used_memory').flatMap((used, node) =>
    limits[node] ? [Number(used) / limits[node]] : [],
  );
  if (shares.length === 0) return pass('Redis has no maxmemory');
  const share = Math.max(...shares);
  const detail = `${Math.round(share * 100)}% of Redis's maxmemory is used`;
  return share < nearlyFull
    ? pass(detail)
    : fault(detail, 'raise it (valkey.maxMemory in the chart): a full Redis refuses new work');
}
