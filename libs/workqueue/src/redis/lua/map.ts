import { timing } from '../timing.ts';
import { dispatch, prelude } from './prelude.ts';

/** The most entries that one call sends, or receives. */
export const mapPage = 500;

/**
 * A shared map. Each entry has a stamp, the time of its write, by which copies are merged after a
 * loss. A deleted entry stays for a while with no value, so that every replica learns of it.
 *
 * | Key | Type | Holds |
 * | --- | --- | --- |
 * | `entries` | hash | `{key, value, stamp}` in JSON |
 * | `changes` | sorted set | Keys, by the `revision` of their last change |
 * | `deleted` | sorted set | The entries that have no value, by time |
 */
const sync = /* lua */ `
-- An entry that comes with a stamp is a replica's copy, and replaces only an older one.
local function write(entry)
  local stored = decoded(call('HGET', prefix .. 'entries', entry.key))
  local stamp = stored and stored.stamp or 0
  if entry.stamp and entry.stamp <= stamp then return entry.stamp end
  entry.stamp = entry.stamp or math.max(math.floor(now), stamp + 1)
  call('HSET', prefix .. 'entries', entry.key, cjson.encode(entry))
  call('ZADD', prefix .. 'changes', call('INCR', prefix .. 'revision'), entry.key)
  if entry.value then
    call('ZREM', prefix .. 'deleted', entry.key)
  else
    call('ZADD', prefix .. 'deleted', now, entry.key)
  end
  return entry.stamp
end

local function forgetDeleted()
  local before = now - ${timing.sessionMs}
  local old = call('ZRANGE', prefix .. 'deleted', '-inf', before, 'BYSCORE', 'LIMIT', 0, ${mapPage})
  if #old == 0 then return end
  call('HDEL', prefix .. 'entries', unpack(old))
  call('ZREM', prefix .. 'changes', unpack(old))
  call('ZREM', prefix .. 'deleted', unpack(old))
end

-- A map that no replica has used for a long time belongs to an operator that is gone.
local function keepAlive(written)
  if not written and call('PTTL', prefix .. 'revision') > ${timing.mapLifeMs / 2} then return end
  for _, name in ipairs({ 'entries', 'changes', 'deleted', 'revision' }) do
    call('PEXPIRE', prefix .. name, ${timing.mapLifeMs})
  end
end

function ops.sync(input)
  for i, entry in ipairs(input.entries) do
    reply.stamps = reply.stamps or {}
    reply.stamps[i] = write(entry)
  end
  forgetDeleted()
  keepAlive(#input.entries > 0)
  local found = call('ZRANGE', prefix .. 'changes', input.revision + 1, '+inf', 'BYSCORE',
    'LIMIT', 0, ${mapPage}, 'WITHSCORES')
  for i = 1, #found, 2 do
    reply.entries = reply.entries or {}
    table.insert(reply.entries, decoded(call('HGET', prefix .. 'entries', found[i])))
  end
  reply.revision = tonumber(found[#found]) or input.revision
end
`;

export const mapLua = [prelude, sync, dispatch].join('');
