import { policy } from '../../policy.ts';

/**
 * The waiting keys, and the choice of the next to start.
 *
 * | Key | Type | Holds |
 * | --- | --- | --- |
 * | `state` | hash | `turn`, `sinceLow`, `slots`, `paused`, `departures` |
 * | `lane:LANE:TENANT` | sorted set | A tenant's waiting keys, by turn |
 * | `tenants:LANE` | sorted set | The tenants that wait, by slots held and then by turn |
 * | `held` | hash | The slots of each tenant that has any |
 * | `uncharged` | set | Jobs that hold no slot, because their worker is silent or stopping |
 * | `passed` | hash | Each tenant's normal starts since its last low one, while it has low keys |
 * | `waiting`, `backlog` | sorted sets | Keys by age and tenants by depth, for the status |
 */
export const lanes = /* lua */ `
local state = call('HMGET', prefix .. 'state', 'turn', 'sinceLow', 'slots', 'paused', 'departures')
local turn, sinceLow = tonumber(state[1]) or 0, tonumber(state[2]) or 0
local slots, paused, departures = tonumber(state[3]) or 0, state[4], tonumber(state[5]) or 0
local firstTurn, slotWeight = turn, 2 ^ 43

local function nextTurn()
  turn = turn + 1
  return turn
end

local function saveTurn()
  if turn ~= firstTurn then call('HSET', prefix .. 'state', 'turn', turn, 'sinceLow', sinceLow) end
end

local function lineOf(tenant, lane)
  return prefix .. 'lane:' .. lane .. ':' .. tenant
end

local function push(key, entry, first)
  local tenant, tenants = entry.tenant, prefix .. 'tenants:' .. entry.wanted
  call('ZADD', lineOf(tenant, entry.wanted), first and -nextTurn() or nextTurn(), key)
  if not call('ZSCORE', tenants, tenant) then
    local held = tonumber(call('HGET', prefix .. 'held', tenant)) or 0
    call('ZADD', tenants, held * slotWeight + turn, tenant)
  end
  call('ZADD', prefix .. 'waiting', entry.since, key)
  call('ZINCRBY', prefix .. 'backlog', 1, tenant)
end

local function remove(key, entry)
  local tenant, line = entry.tenant, lineOf(entry.tenant, entry.wanted)
  call('ZREM', line, key)
  call('ZREM', prefix .. 'waiting', key)
  local backlog = tonumber(call('ZINCRBY', prefix .. 'backlog', -1, tenant))
  if backlog <= 0 then call('ZREM', prefix .. 'backlog', tenant) end
  if call('EXISTS', line) == 1 then return end
  call('ZREM', prefix .. 'tenants:' .. entry.wanted, tenant)
  if entry.wanted == 'low' then call('HDEL', prefix .. 'passed', tenant) end
end

-- Changes the slots that a tenant holds, and puts it behind the others that hold as many.
local function charge(tenant, change)
  local held = call('HINCRBY', prefix .. 'held', tenant, change)
  if held <= 0 then call('HDEL', prefix .. 'held', tenant) end
  local rank = held * slotWeight + nextTurn()
  call('ZADD', prefix .. 'tenants:normal', 'XX', rank, tenant)
  call('ZADD', prefix .. 'tenants:low', 'XX', rank, tenant)
end

-- The tenant of a lane that may start a key, if any: see mayStart in policy.ts.
local function eligible(lane)
  local head = call('ZRANGE', prefix .. 'tenants:' .. lane, 0, 0, 'WITHSCORES')
  if not head[1] then return nil end
  local held = math.floor(head[2] / slotWeight)
  local reserve = math.min(held, math.ceil(slots / ${policy.reserveOneIn}))
  if held == 0 then return head[1] end
  local running = call('HLEN', prefix .. 'runs') - call('SCARD', prefix .. 'uncharged')
  if slots - running > reserve then return head[1] end
end

local function choose()
  if paused then return nil end
  local order = sinceLow >= ${policy.lowEvery - 1} and { 'low', 'normal' } or { 'normal', 'low' }
  for _, lane in ipairs(order) do
    local tenant = eligible(lane)
    if tenant then return tenant, lane end
  end
end

-- Where a tenant's key comes from, when it has won a start in a lane.
local function laneFor(tenant, lane)
  if lane == 'normal' then
    if call('EXISTS', lineOf(tenant, 'low')) == 0 then return lane end
    if call('HINCRBY', prefix .. 'passed', tenant, 1) < ${policy.lowEvery} then return lane end
  end
  call('HDEL', prefix .. 'passed', tenant)
  return 'low'
end

local function countStart(lane)
  local passedOver = lane == 'normal' and call('EXISTS', prefix .. 'tenants:low') == 1
  sinceLow = passedOver and sinceLow + 1 or 0
end
`;
