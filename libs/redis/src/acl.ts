import { defaultInstallation, keyLayout } from './keys.ts';

/** Data commands and scripts, but nothing that lists, flushes or reconfigures the server. */
const commands = [
  '-@all +@read +@write +@pubsub +@transaction +@connection -@dangerous',
  '-scan -randomkey -pubsub -function -client|tracking',
  '+eval +evalsha +eval_ro +evalsha_ro +script|load +info +time',
  '+cluster|info +cluster|slots +cluster|shards',
].join(' ');

/**
 * The ACL rules of an installation's two users, each as the text that follows
 * `user NAME on >PASSWORD` in a configuration file or an ACL file. They need Redis 7 or Valkey.
 */
export function redisAclRules(installation = defaultInstallation): {
  platform: string;
  operator: string;
} {
  const { feed, platform, operators } = keyLayout(installation);
  const own = (...prefixes: string[]) => prefixes.map((p) => `~${p}* &${p}*`).join(' ');
  return {
    // The platform finds each namespace's queues with SCAN. Queues also need TYPE, SRANDMEMBER and
    // HRANDFIELD, for both users.
    platform: `resetchannels ${own(feed, platform, operators)} ${commands} +scan`,
    // A channel pattern grants both directions, so the feed's is in a selector that cannot publish.
    operator: `resetchannels ${own(operators)} %R~${feed}* ${commands} (&${feed}* +subscribe +ssubscribe)`,
  };
}
