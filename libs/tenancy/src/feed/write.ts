import type { RedisConnection } from 'coppice/redis';
import {
  feedKeys,
  formatVersion,
  parseVersion,
  versionField,
  type EncodedChange,
  type FeedVersion,
} from './format.ts';

/** A consumer that falls further behind than this many entries reads the snapshot again. */
const logLength = 1_000;

const script = `
local snapshot, log = KEYS[1], KEYS[2]
local expected, version, isDelta, changes = ARGV[1], ARGV[2], ARGV[3] == 'delta', ARGV[4]
local stored = redis.call('HGET', snapshot, '${versionField}') or ''
if not stored:match('^%d+%-%d+$') then stored = '' end
if stored ~= expected then return stored end
if isDelta then
  redis.call('XADD', log, 'MAXLEN', '~', ${logLength}, version, 'changes', changes)
else
  redis.call('DEL', snapshot, log)
  redis.call('XADD', log, version, 'snapshot', '')
end
-- Any user's script can change the settings of the global cjson, for all scripts.
for _, change in ipairs(cjson.new().decode(changes)) do
  if change[2] == '' then
    redis.call('HDEL', snapshot, change[1])
  else
    redis.call('HSET', snapshot, change[1], change[2])
  end
end
redis.call('HSET', snapshot, '${versionField}', version)
return version
`;

export interface FeedWrite {
  /** The write is made only if Redis has this version; `undefined` means no feed. */
  expected: FeedVersion | undefined;
  version: FeedVersion;
  /** A snapshot's changes replace the tree. */
  type: 'snapshot' | 'delta';
  changes: EncodedChange[];
}

/** Compares and sets, atomically. Gives the version that Redis has afterwards. */
export async function writeFeed(
  redis: RedisConnection,
  { expected, version, type, changes }: FeedWrite,
): Promise<FeedVersion | undefined> {
  const { snapshot, log } = feedKeys(redis);
  const versions = [expected ? formatVersion(expected) : '', formatVersion(version)];
  const stored = await redis.client.eval(
    script,
    2,
    ...[snapshot, log, ...versions, type, JSON.stringify(changes)],
  );
  return typeof stored === 'string' && stored ? parseVersion(stored) : undefined;
}
