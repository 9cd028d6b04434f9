import { timing } from '../timing.ts';

/**
 * The hash `state`, which every call reads.
 *
 * | Field | Value |
 * | --- | --- |
 * | `epoch` | Changes with each rebuild. Release 0.1 did not store it |
 * | `records` | How many members the structures that `repair.ts` counts should have, in all |
 * | `turn` | A sequence number, which orders the keys in a lane and the tenants in a round-robin |
 * | `sinceLow` | Normal keys started since the last low one |
 * | `slots` | The summed concurrency of the workers that are taking keys |
 * | `departures` | How many workers have left, of those whose keys the others must add again |
 * | `exits` | How many workers have left in all |
 * | `resetBy` | `DEPARTURES WORKER`: the worker that adds every key again for the latest departure |
 * | `shards` | In JSON: each shard by its worker's id, and the `turn` and `epoch` that their lists reflect |
 * | `pausedAt`, `resumedAt`, `paused` | The times of the last pause and resume, and which is later |
 * | `pauseSeenAt`, `pauseDurable` | The latest of them that a replica has, and whether a Lease has it |
 * | `forgotAt` | When versions were last dropped. Those in a record that does not name this time are void |
 * | `recountUntil` | See `checkRecords` |
 * | `servedAt` | When a worker last came to a queue that had none |
 * | `succeededAt`, `served1`, `served2` | The time of the last success, and the first two tenants to have one |
 * | `knownKeys` | The most keys that the history has had at once |
 * | `refusedSince`, `refusedAt`, `refusal` | Since when Redis has refused adds, when a replica last said so, and why |
 * | `lostAt` | When a loss of data was last found |
 * | `locksLostAt` | When a replica last found that Redis had lost its calls, and so perhaps locks. A rebuild keeps those |
 * | `description` | What the replicas say of the queue, in JSON |
 */
export const state = /* lua */ `
-- The Redis key of each name. Joining and hashing the long prefix for every command would be slow.
local named = setmetatable({}, {
  __index = function(known, name)
    known[name] = prefix .. name
    return known[name]
  end,
})
local stateKey = prefix .. 'state'
local epoch, records, sequence, sinceLow, slots, departures, paused, pausedAt, resumedAt
local servedAt, served1, served2, hasSucceeded
local forgotAt, storedRecords, storedSequence, exits, resetBy, locksLostAt
local shards, storedShards, areShardsStale

-- Gives nothing unless the field is a plausible count or time. A missing one is 0.
local function parseCount(field)
  local count = tonumber(field or 0)
  if count and count >= 0 and count < 2 ^ 43 then return count end
end

-- Shards that cannot be read are dropped. Their workers' next calls bring them back.
local function loadShards(json)
  local stored = json and decodeTable(json)
  shards, storedShards = {}, json
  if not (stored and type(stored.byId) == 'table') then return end
  areShardsStale = stored.turn ~= sequence or stored.epoch ~= epoch
  for id, it in pairs(stored.byId) do
    local isValid = type(it) == 'table' and type(it.partitions) == 'string' and type(it.slots) == 'number'
      and type(it.busy) == 'number' and type(it.sinceLow) == 'number' and type(it.succeededAt) == 'number'
    if isValid then shards[id] = it end
  end
end

local function loadState()
  local fields = call('HMGET', stateKey, 'epoch', 'records', 'turn', 'sinceLow', 'slots',
    'departures', 'paused', 'pausedAt', 'resumedAt', 'forgotAt', 'servedAt', 'served1', 'served2',
    'exits', 'resetBy', 'shards', 'locksLostAt')
  servedAt, served1, served2 = parseCount(fields[11]) or 0, fields[12], fields[13]
  storedRecords, storedSequence = parseCount(fields[2]), parseCount(fields[3])
  -- Without its sequence number, the queue needs a rebuild to put its keys in order again.
  epoch, records, sequence = storedSequence and fields[1], storedRecords or 0, storedSequence or 0
  sinceLow, slots = parseCount(fields[4]) or 0, parseCount(fields[5]) or 0
  departures = parseCount(fields[6]) or 0
  pausedAt, resumedAt = parseCount(fields[8]) or 0, parseCount(fields[9]) or 0
  forgotAt = fields[10] and parseCount(fields[10]) or nil
  paused = fields[7] ~= false or pausedAt > resumedAt
  exits, resetBy = parseCount(fields[14]) or 0, fields[15]
  loadShards(fields[16])
  locksLostAt = parseCount(fields[17]) or 0
end

local function noteLoss()
  call('HSET', stateKey, 'locksLostAt', wholeNowText)
end

-- Says whether a lock that Redis has lost would still be valid, or would have been this long ago.
-- Its run may be going on, and nothing says on which key. A time in the future is damage.
local function lostLockMayBeValid(agoMs)
  return locksLostAt <= now and now - agoMs < locksLostAt + ${timing.lockMs}
end

local function noteSuccess(tenant)
  if not hasSucceeded then call('HSET', stateKey, 'succeededAt', nowText) end
  hasSucceeded = true
  if served2 or served1 == tenant then return end
  call('HSET', stateKey, served1 and 'served2' or 'served1', tenant)
  served1, served2 = served1 or tenant, served1 and tenant
end

local function saveShards()
  local json = next(shards) ~= nil
    and cjson.encode({ byId = shards, epoch = epoch, turn = not areShardsStale and sequence })
  if json == storedShards then return end
  if json then call('HSET', stateKey, 'shards', json) else call('HDEL', stateKey, 'shards') end
  storedShards = json
end

local function saveState()
  saveShards()
  if sequence == storedSequence and records == storedRecords then return end
  call('HSET', stateKey, 'turn', sequence, 'sinceLow', sinceLow, 'records', records)
  storedRecords, storedSequence = records, sequence
end

local function nextSequence()
  sequence = sequence + 1
  return sequence
end
`;
