import type { RedisConnection } from 'coppice/redis';
import { checkVersion, fault, pass, type Finding, type CheckResult } from './finding.ts';

/** Gives one field of INFO, from each primary. */
type InfoField = (name: string) => (string | undefined)[];

const nearlyFull = 0.9;

/** Checks Redis's version, eviction policy and memory. Rejects if a primary cannot be reached. */
export async function checkRedis({ client }: RedisConnection): Promise<Finding[]> {
  const nodes = 'nodes' in client ? client.nodes('master') : [client];
  return judgeRedis(await Promise.all(nodes.map((node) => node.info())));
}

/** Takes each primary's answer to INFO. */
export function judgeRedis(reports: string[]): Finding[] {
  const field: InfoField = (name) =>
    reports.map((report) => new RegExp(`^${name}:(\\S+)`, 'm').exec(report)?.[1]);
  const version = field('valkey_version')[0] ?? field('redis_version')[0] ?? 'unknown';
  return [
    { check: 'Redis', ...checkVersion('Redis', version) },
    { check: 'Eviction', ...judgeEviction(field) },
    { check: 'Memory', ...judgeMemory(field) },
  ];
}

function judgeEviction(field: InfoField): CheckResult {
  const unsafe = field('maxmemory_policy').filter((policy) => policy !== 'noeviction');
  if (unsafe.length === 0) return pass('noeviction');
  const detail = unsafe[0]
    ? `${unsafe[0]} can drop queued keys`
    : 'Redis does not report its policy';
  return fault(detail, 'set maxmemory-policy to noeviction');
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
