import { defaultInstallation, keyLayout } from './keys.ts';

/**
 * Every command that both users send, or that their scripts call. Each data command names its keys, so
 * the key patterns confine it. Redis 7.0 must know them all, or it refuses the whole rule.
 */
const allowedCommands = {
  connection: 'ping info select asking client|setname cluster|info cluster|slots',
  scripts: 'eval evalsha time',
  keys: 'del unlink exists type pexpire pttl get set incr',
  hashes: 'hget hmget hgetall hkeys hlen hrandfield hset hdel hincrby',
  lists: 'lpush rpush rpop lrange lrem llen',
  sets: 'sadd srem sismember smembers srandmember scard',
  sortedSets: 'zadd zincrby zrem zscore zrange zcard zcount bzpopmin',
  streams: 'xadd xtrim xread',
};

const commandRules = Object.values(allowedCommands)
  .flatMap((group) => group.split(' '))
  .map((command) => `+${command}`)
  .join(' ');

/**
 * The ACL rules of the platform's user, and of the user of the operators in one namespace. Each is
 * the text that follows `user NAME on >PASSWORD` in an ACL file, and needs Redis 7 or Valkey.
 *
 * An operator's user reads the tree feed, reads and writes the keys of `namespace`, and cannot list
 * keys. With no namespace, the rules are for one user that all operators share, and reach the keys
 * of them all. Neither user can use channels, or act on the server or on other clients.
 *
 * Throws if either argument is not a valid name.
 */
export function redisAclRules(
  installation = defaultInstallation,
  namespace?: string,
): { platform: string; operator: string } {
  const keys = keyLayout(installation);
  const own = namespace === undefined ? keys.operators : keys.operatorsIn(namespace);
  const rules = (patterns: string) => `${patterns} resetchannels -@all ${commandRules}`;
  return {
    // It finds each namespace's queues with SCAN.
    platform: `${rules(`~${keys.feed}* ~${keys.platform}* ~${keys.operators}*`)} +scan`,
    operator: rules(`~${own}* %R~${keys.feed}*`),
  };
}
