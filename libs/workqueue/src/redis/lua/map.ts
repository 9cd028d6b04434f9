import { timing } from '../timing.ts';
import { dispatch, prelude } from './prelude.ts';

/** The most entries that one call sends, or receives. */
export const mapPageSize = 500;

/**
 * A shared map. Each entry has a stamp, the time of its write, by which copies are merged after a
 * loss. A deleted entry stays for a while with no value, so that every replica learns of it.
 *
 * | Key | Type | Contents |
 * | --- | --- | --- |
 * | `entries` | hash | `{key, value, stamp}` in JSON |
 * | `changes` | sorted set | Keys, by the `revision` of their last change |
 * | `deleted` | sorted set | The entries that have no value, by time |
 * | `revision` | string | A counter of changes |
 * | `epoch` | string | Changes with each rebuild, and is absent before the first |
 */
const map = /* lua */ `
local function readEpoch()
  return call('GET', prefix .. 'epoch') or ''
end

-- The replicas restore what is lost from their copies.
local function noteLoss() end

local function parseEntry(key, json)
  local entry = decodeTable(json)
  local isValid = entry and entry.key == key and type(entry.stamp) == 'number'
    and (entry.value == nil or type(entry.value) == 'string')
  if isValid then return entry end
end

local function findEntry(key)
  local json = call('HGET', prefix .. 'entries', key)
  local entry = json and parseEntry(key, json)
  check(entry or not json, 'an entry is malformed')
  return entry
end

local function indexEntry(entry)
  call('ZADD', prefix .. 'changes', call('INCR', prefix .. 'revision'), entry.key)
  if entry.value then
    call('ZREM', prefix .. 'deleted', entry.key)
  else
    call('ZADD', prefix .. 'deleted', now, entry.key)
  end
end

-- Gives the entry's stamp. One that comes with a stamp is a copy, and replaces only an older one.
local function writeEntry(entry)
  local stored = findEntry(entry.key)
  local stamp = stored and stored.stamp or 0
  if entry.stamp and entry.stamp <= stamp then return entry.stamp end
  entry.stamp = entry.stamp or math.max(math.floor(now), stamp + 1)
  call('HSET', prefix .. 'entries', entry.key, cjson.encode(entry))
  indexEntry(entry)
  return entry.stamp
end

local function forgetDeleted()
  local before = now - ${timing.sessionMs}
  local old = call('ZRANGE', prefix .. 'deleted', '-inf', before, 'BYSCORE', 'LIMIT', 0, ${mapPageSize})
  if #old == 0 then return end
  call('HDEL', prefix .. 'entries', unpack(old))
  call('ZREM', prefix .. 'changes', unpack(old))
  call('ZREM', prefix .. 'deleted', unpack(old))
end

-- A map that no replica has used for a long time belongs to an operator that is gone.
local function extendLife(hasChanged)
  if not hasChanged and call('PTTL', prefix .. 'revision') > ${timing.mapLifeMs / 2} then return end
  for _, name in ipairs({ 'entries', 'changes', 'deleted', 'revision', 'epoch' }) do
    call('PEXPIRE', prefix .. name, ${timing.mapLifeMs})
  end
end

local function lastChange()
  return tonumber(call('ZRANGE', prefix .. 'changes', -1, -1, 'WITHSCORES')[2]) or 0
end

local function checkRecords(revisionOfCopy)
  check(call('HLEN', prefix .. 'entries') == call('ZCARD', prefix .. 'changes'), 'an entry is missing')
  local revision = tonumber(call('GET', prefix .. 'revision') or 0)
  check(revision and revision >= math.max(lastChange(), revisionOfCopy), 'the revision is wrong')
  local sample = call('HRANDFIELD', prefix .. 'entries')
  if sample then findEntry(sample) end
end

-- Keeps the entries that are intact, and indexes them anew. The replicas then restore the rest.
local function rebuild()
  dropUnless('hash', 'entries')
  dropUnless('zset', 'changes')
  call('SET', prefix .. 'revision', math.floor(math.min(math.max(lastChange(), 0), 1e12)))
  call('UNLINK', prefix .. 'changes', prefix .. 'deleted')
  for key, json in pairs(byName(call('HGETALL', prefix .. 'entries'))) do
    local entry = parseEntry(key, json)
    if entry then indexEntry(entry) else call('HDEL', prefix .. 'entries', key) end
  end
  call('SET', prefix .. 'epoch', newEpoch())
  extendLife(true)
end

function ops.sync(input)
  check(not input.differs, 'it has more or fewer entries than a copy that is up to date')
  checkRecords(input.revision)
  for i, entry in ipairs(input.entries) do
    reply.stamps = reply.stamps or {}
    reply.stamps[i] = writeEntry(entry)
  end
  forgetDeleted()
  extendLife(#input.entries > 0)
  local found = call('ZRANGE', prefix .. 'changes', input.revision + 1, '+inf', 'BYSCORE',
    'LIMIT', 0, ${mapPageSize}, 'WITHSCORES')
  for i = 1, #found, 2 do
    local entry = findEntry(found[i])
    check(entry, 'an entry is missing')
    reply.entries = reply.entries or {}
    table.insert(reply.entries, entry)
  end
  reply.revision = tonumber(found[#found]) or input.revision
  reply.size = call('HLEN', prefix .. 'entries') - call('ZCARD', prefix .. 'deleted')
end
`;

export const mapLua = [prelude, map, dispatch].join('');
