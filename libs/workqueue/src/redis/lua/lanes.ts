import { policy } from '../../policy.ts';

/**
 * The waiting keys, and the choice of the next to start: the counterpart of `memory/lanes.ts`.
 *
 * | Key | Type | Contents |
 * | --- | --- | --- |
 * | `lane:LANE:TENANT` | sorted set | A tenant's waiting keys, in order of arrival |
 * | `tenants:LANE` | sorted set | The tenants that wait, by slots in use and then round-robin |
 * | `held` | hash | The slots that each tenant is using, if any |
 * | `uncharged` | set | Jobs that count as using no slot, because their worker is silent or stopping |
 * | `passed` | hash | Each tenant's normal starts since its last low one, while it has low keys |
 * | `waiting`, `backlog` | sorted sets | Keys by age and tenants by depth, for the status |
 */
export const lanes = /* lua */ `
-- A tenant's score is its slots in use times this, plus a sequence number.
local slotWeight = 2 ^ 43
-- If a lane is damaged, this may be the only place that names its tenant.
local lastTenant

-- False only if no low key waits, which is usual and saves several commands for each key.
local hasLow

local function mayHaveLow()
  if hasLow == nil then hasLow = call('EXISTS', named['tenants:low']) == 1 end
  return hasLow
end

local function laneKey(tenant, lane)
  lastTenant = tenant
  return prefix .. 'lane:' .. lane .. ':' .. tenant
end

local function pushToLane(key, entry, atFront)
  local tenant, tenants = entry.tenant, named['tenants:' .. entry.wanted]
  if entry.wanted == 'low' then hasLow = true end
  call('ZADD', laneKey(tenant, entry.wanted), atFront and -nextSequence() or nextSequence(), key)
  local isFirst = call('ZINCRBY', named.backlog, '1', tenant) == '1'
  if isFirst then records = records + 1 else entry.behind = entry.behind or 'tenant-backlog' end
  if (isFirst or mayHaveLow()) and not call('ZSCORE', tenants, tenant) then
    local used = tonumber(call('HGET', named.held, tenant)) or 0
    local score = used * slotWeight + sequence
    records = records + call('ZADD', tenants, score, tenant)
    updateShardLists(tenant, 'ZADD', entry.wanted, score, tenant)
  end
  records = records + call('ZADD', named.waiting, entry.since, key)
end

local function removeFromLane(key, entry)
  local tenant, lane = entry.tenant, laneKey(entry.tenant, entry.wanted)
  check(call('ZREM', lane, key) == 1, 'a waiting key is not in its lane')
  records = records - call('ZREM', named.waiting, key)
  local backlog = tonumber(call('ZINCRBY', named.backlog, '-1', tenant))
  if backlog <= 0 then records = records - call('ZREM', named.backlog, tenant) end
  if (backlog > 0 and not mayHaveLow()) or call('EXISTS', lane) == 1 then return end
  records = records - call('ZREM', prefix .. 'tenants:' .. entry.wanted, tenant)
  updateShardLists(tenant, 'ZREM', entry.wanted, tenant)
  if entry.wanted == 'low' then call('HDEL', named.passed, tenant) end
end

-- Changes the slots that a tenant is using, and puts it behind the others that use as many.
local function charge(tenant, change)
  local used = call('HINCRBY', named.held, tenant, change)
  if used == change then records = records + 1 end
  if used <= 0 then records = records - call('HDEL', named.held, tenant) end
  local score = used * slotWeight + nextSequence()
  call('ZADD', named['tenants:normal'], 'XX', score, tenant)
  updateShardLists(tenant, 'ZADD', 'normal', 'XX', score, tenant)
  if not mayHaveLow() then return end
  call('ZADD', named['tenants:low'], 'XX', score, tenant)
  updateShardLists(tenant, 'ZADD', 'low', 'XX', score, tenant)
end

local function slotsInUse()
  return call('HLEN', named.runs) - call('SCARD', named.uncharged)
end

-- The tenant of a lane that may start a key, if any: see mayStart in policy.ts.
local function eligibleTenant(lane, shardId)
  local tenant, score
  if shardId then
    tenant, score = firstInShard(shardId, lane)
  else
    tenant, score = unpack(call('ZRANGE', named['tenants:' .. lane], '0', '0', 'WITHSCORES'))
  end
  if not tenant then return nil end
  local used = math.floor(score / slotWeight)
  if used == 0 then return tenant end
  local all, free
  if shardId then all, free = slotsOfShard(shardId) else all, free = slots, slots - slotsInUse() end
  if free > math.min(used, math.ceil(all / ${policy.reserveOneIn})) then return tenant end
end

-- The tenant that gets the next start, if any, and the lane in which it won: in one shard, or with
-- none named, in the whole queue.
local function chooseTenant(shardId)
  if paused or lostLockMayBeValid(0) then return nil end
  local passedOver = shardId and shards[shardId].sinceLow or sinceLow
  local order = passedOver >= ${policy.lowEvery - 1} and { 'low', 'normal' } or { 'normal', 'low' }
  for _, lane in ipairs(order) do
    local tenant = eligibleTenant(lane, shardId)
    if tenant then return tenant, lane end
  end
end

-- The lane from which a tenant's key is taken. Its low keys get a share of its normal starts.
local function chooseLane(tenant, wonIn)
  if wonIn == 'normal' then
    if not mayHaveLow() or call('EXISTS', laneKey(tenant, 'low')) == 0 then return wonIn end
    if call('HINCRBY', named.passed, tenant, 1) < ${policy.lowEvery} then return wonIn end
  end
  call('HDEL', named.passed, tenant)
  return 'low'
end

local function countStart(lane, worker)
  local shard = shards[worker]
  local passedOver = lane == 'normal' and mayHaveLow()
    and call('EXISTS', shard and shardKey(worker, 'low') or named['tenants:low']) == 1
  if shard then
    shard.sinceLow, shard.busy = passedOver and shard.sinceLow + 1 or 0, shard.busy + 1
  else
    sinceLow = passedOver and sinceLow + 1 or 0
  end
end
`;
