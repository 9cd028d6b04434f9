import { policy } from '../../policy.ts';

/**
 * The state of each key: the counterpart of `memory/keys.ts`.
 *
 * | Key | Type | Holds |
 * | --- | --- | --- |
 * | `keys` | hash | The entry of each key that is waiting, running or delayed, in JSON |
 * | `timers` | sorted set | Delayed keys, by due time |
 * | `failing` | sorted set | Keys whose last run failed, by the time of the first such failure |
 * | `seen:KEY` | expiring string | Digests of the key's latest events |
 * | `past:KEY` | expiring string | The versions that its recent runs saw or wrote |
 */
export const keys = /* lua */ `
local function load(key)
  return decoded(call('HGET', prefix .. 'keys', key))
end

local function save(key, entry)
  if entry.wanted or entry.run or entry.timer then
    call('HSET', prefix .. 'keys', key, cjson.encode(entry))
  else
    call('HDEL', prefix .. 'keys', key)
  end
end

local function merge(into, versions)
  if not (into and versions) then return into or versions end
  for stream, given in pairs(versions) do
    local version, known = tostring(given), tostring(into[stream] or '')
    if #version > #known or (#version == #known and version > known) then into[stream] = version end
  end
  return into
end

-- What the key's recent runs saw or wrote: the versions, and when each was recorded.
local function recall(key)
  local past = decoded(call('GET', prefix .. 'past:' .. key)) or { versions = {}, at = {} }
  for stream, at in pairs(past.at) do
    if at <= now - ${policy.versionsKeptMs} then past.versions[stream], past.at[stream] = nil, nil end
  end
  past.unversioned = past.unversioned or {}
  for stream, at in pairs(past.unversioned) do
    if at <= now - ${policy.unversionedKeptMs} then past.unversioned[stream] = nil end
  end
  return past
end

local function remember(key, versions, unversioned)
  if not (versions or unversioned) then return end
  local past = recall(key)
  merge(past.versions, versions)
  for stream in pairs(versions or {}) do past.at[stream] = now end
  for _, stream in ipairs(unversioned or {}) do past.unversioned[stream] = now end
  call('SET', prefix .. 'past:' .. key, cjson.encode(past), 'PX', ${policy.versionsKeptMs})
end

-- Marks the events as seen, and says whether any was new.
local function markEvents(key, events)
  local name = prefix .. 'seen:' .. key
  local seen, new = call('GET', name) or '', false
  for _, event in ipairs(events) do
    local digest = string.sub(redis.sha1hex(event), 1, 15) .. ' '
    if not string.find(seen, digest, 1, true) then seen, new = digest .. seen, true end
  end
  if new then
    call('SET', name, string.sub(seen, 1, ${policy.eventsKept * 16}), 'PX', ${policy.eventsKeptMs})
  end
  return new
end

local function want(key, entry, lane, first)
  if entry.quarantined or entry.wanted == lane or entry.wanted == 'normal' then return end
  if not entry.wanted then
    entry.since, reply.added = now, (reply.added or 0) + 1
  elseif not entry.run then
    remove(key, entry)
  end
  entry.wanted = lane
  if not entry.run then push(key, entry, first) end
end

local earliestSet = math.huge

local function schedule(key, entry, lane, ms)
  if entry.quarantined then return end
  call('ZADD', prefix .. 'timers', 'LT', now + ms, key)
  entry.timer = entry.timer == 'normal' and 'normal' or lane
  earliestSet = math.min(earliestSet, now + ms)
end

local function cancelTimer(key, entry)
  if entry.timer then call('ZREM', prefix .. 'timers', key) end
  entry.timer, entry.quarantined = nil, nil
end

local function add(item)
  local key = item.key
  if item.events and not markEvents(key, item.events) and not item.always then return end
  local entry = load(key) or { tenant = item.tenant }
  local moves = entry.tenant ~= item.tenant and entry.wanted and not entry.run
  if moves then remove(key, entry) end
  entry.tenant, entry.versions = item.tenant, merge(entry.versions, item.versions)
  if moves then push(key, entry) end
  if item.delayMs then schedule(key, entry, item.lane, item.delayMs) else want(key, entry, item.lane) end
  save(key, entry)
end

local function fireTimers()
  for _, key in ipairs(call('ZRANGE', prefix .. 'timers', '-inf', now, 'BYSCORE', 'LIMIT', 0, 200)) do
    local entry = load(key)
    call('ZREM', prefix .. 'timers', key)
    if entry and entry.timer then
      local lane = entry.timer
      entry.timer, entry.quarantined = nil, nil
      want(key, entry, lane)
      save(key, entry)
    end
  end
end
`;
