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
/** How many of the snapshot's nodes, picked at random, each heartbeat checks for damage. */
const sampleSize = 100;

const script = `
local snapshot, log = KEYS[1], KEYS[2]
local expected, version, isDelta, changes = ARGV[1], ARGV[2], ARGV[3] == 'delta', ARGV[4]
-- Any user's script can change the settings of the global cjson, for all scripts.
local cjson = cjson.new()

local function isIntact()
  if redis.call('HLEN', snapshot) ~= ARGV[5] + 1 then return false end
  if changes ~= '[]' then return true end
  local sample = redis.call('HRANDFIELD', snapshot, ${sampleSize}, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local _, name = pcall(function() return cjson.decode(sample[i + 1]).name end)
    if name ~= sample[i] and sample[i] ~= '${versionField}' then return false end
  end
  return true
end

local stored = redis.pcall('HGET', snapshot, '${versionField}')
if type(stored) ~= 'string' or not stored:match('^%d+%-%d+$') then stored = '' end
if stored ~= expected then return stored end
if isDelta then
  redis.call('XADD', log, 'MAXLEN', '~', ${logLength}, version, 'changes', changes)
else
  redis.call('DEL', snapshot, log)
  redis.call('XADD', log, version, 'snapshot', '')
end
for _, change in ipairs(cjson.decode(changes)) do
  if change[2] == '' then
    redis.call('HDEL', snapshot, change[1])
  else
    redis.call('HSET', snapshot, change[1], change[2])
  end
end
redis.call('HSET', snapshot, '${versionField}', version)
if isDelta and not isIntact() then return redis.error_reply("ERR the tree's snapshot is damaged") end
return version
`;

export interface FeedWrite {
  /** The write is made only if Redis has this version; `undefined` means no feed. */
  expected: FeedVersion | undefined;
  version: FeedVersion;
  /** A snapshot's changes replace the tree. */
  type: 'snapshot' | 'delta';
  changes: EncodedChange[];
  /** How many nodes the tree has after this write. */
  size: number;
}

/**
 * Compares and sets, atomically. Gives the version that Redis has afterwards. Rejects if Redis is
 * away, or if a delta finds the snapshot damaged: the next write must then be a snapshot.
 */
export async function writeFeed(
  redis: RedisConnection,
  { expected, version, type, changes, size }: FeedWrite,
): Promise<FeedVersion | undefined> {
  const { snapshot, log } = feedKeys(redis);
  const versions = [expected ? formatVersion(expected) : '', formatVersion(version)];
  const stored = await redis.client.eval(
    script,
    2,
    ...[snapshot, log, ...versions, type, JSON.stringify(changes), size],
  );
  return typeof stored === 'string' && stored ? parseVersion(stored) : undefined;
}
