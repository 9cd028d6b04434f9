import { policy } from '../../policy.ts';

/**
 * What is remembered of a key for a few minutes: the counterpart of `memory/history.ts`. Nothing
 * else refers to these records, so a damaged one is replaced without a rebuild.
 *
 * | Key | Type | Contents |
 * | --- | --- | --- |
 * | `seen:KEY` | expiring string | Digests of the key's latest events |
 * | `past:KEY` | expiring string | What its recent runs saw or wrote, and when |
 */
export const history = /* lua */ `
-- Raises each stream in the first table to its version in the second. Either may be nil.
local function mergeVersions(into, versions)
  if not (into and versions) then return into or versions end
  for stream, given in pairs(versions) do
    local version, known = tostring(given), tostring(into[stream] or '')
    if #version > #known or (#version == #known and version > known) then into[stream] = version end
  end
  return into
end

local function parsePast(json)
  local stored = cjson.decode(json)
  local past = { versions = {}, at = {}, unversioned = {} }
  if stored.forgotAt ~= forgotAt then return past end
  for stream, at in pairs(stored.at) do
    if at > now - ${policy.versionsKeptMs} then
      past.versions[stream], past.at[stream] = stored.versions[stream] .. '', at
    end
  end
  for stream, at in pairs(stored.unversioned or {}) do
    if at > now - ${policy.unversionedKeptMs} then past.unversioned[stream] = at end
  end
  return past
end

-- Gives what the key's recent runs saw or wrote, and whether the record of that was damaged.
local function loadPast(key)
  local json = redis.pcall('GET', prefix .. 'past:' .. key)
  if json then
    local ok, past = pcall(parsePast, json)
    if ok then return past, false end
  end
  return { versions = {}, at = {}, unversioned = {} }, json ~= false
end

local function recordPast(key, versions, unversioned)
  if not (versions or unversioned) then return end
  local past = loadPast(key)
  mergeVersions(past.versions, versions)
  for stream in pairs(versions or {}) do past.at[stream] = now end
  for _, stream in ipairs(unversioned or {}) do past.unversioned[stream] = now end
  if not next(past.unversioned) then past.unversioned = nil end
  past.forgotAt = forgotAt
  call('SET', prefix .. 'past:' .. key, cjson.encode(past), 'PX', '${policy.versionsKeptMs}')
end

-- Voids every key's versions and events at once, however many keys there are.
local function forgetVersions()
  forgotAt = math.max(math.floor(now), (forgotAt or 0) + 1)
  call('HSET', stateKey, 'forgotAt', forgotAt)
end

-- Records the events, and says whether any of them was new.
local function recordEvents(key, events)
  local name = prefix .. 'seen:' .. key
  local seen, isNew = redis.pcall('GET', name), false
  if type(seen) ~= 'string' then seen = '' end
  for _, event in ipairs(events) do
    local digest = string.sub(redis.sha1hex(event .. (forgotAt or '')), 1, 15) .. ' '
    if not string.find(seen, digest, 1, true) then seen, isNew = digest .. seen, true end
  end
  if isNew then
    call('SET', name, string.sub(seen, 1, ${policy.eventsKept * 16}), 'PX', '${policy.eventsKeptMs}')
  end
  return isNew
end
`;
