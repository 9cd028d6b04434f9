import { policy } from '../../policy.ts';

const limits = Object.entries(policy.stores).map(
  ([name, { keptMs, bytes }]) =>
    `${name} = { texts = 'store:${name}', index = 'store:${name}:at', keptMs = ${keptMs}, bytes = ${bytes} }`,
);

/**
 * A store keeps a text for each member, within a budget of bytes and for a limited time. What was
 * written longest ago goes first. Nothing depends on a store, so a damaged one is simply dropped.
 *
 * | Key | Type | Contents |
 * | --- | --- | --- |
 * | `store:NAME` | expiring hash | Each text under `:MEMBER`, and their total size under `bytes` |
 * | `store:NAME:at` | expiring sorted set | The members, by the time of their text |
 */
export const stores = /* lua */ `
local stores = { ${limits.join(', ')} }

local function storeKeys(name)
  return named[stores[name].texts], named[stores[name].index]
end

local function sizeInStore(member, text)
  return text and ${policy.storeOverhead} + 2 * #member + #text or 0
end

-- Calls a function that changes a store, and drops the store if that fails.
local function changeStore(change, name, ...)
  if not pcall(change, name, ...) then call('UNLINK', storeKeys(name)) end
end

local function readStore(name, member)
  local text = redis.pcall('HGET', named[stores[name].texts], ':' .. member)
  if type(text) == 'string' then return text end
end

-- Runs a command on a store's index. Gives nothing if the index is damaged.
local function readIndex(command, name, ...)
  local found = redis.pcall(command, named[stores[name].index], ...)
  if type(found) ~= 'table' or not found.err then return found end
end

local function removeMember(name, member)
  local texts, index = storeKeys(name)
  if call('ZREM', index, member) == 0 then return end
  local size = sizeInStore(member, readStore(name, member))
  call('HDEL', texts, ':' .. member)
  return call('HINCRBY', texts, 'bytes', -size)
end

local function keepStore(name)
  for _, key in ipairs({ storeKeys(name) }) do call('PEXPIRE', key, stores[name].keptMs) end
end

-- The caller passes the member's present text, if it has one.
local function putMember(name, member, text, old, at)
  local texts, index = storeKeys(name)
  call('HSET', texts, ':' .. member, text)
  call('ZADD', index, at or nowText, member)
  local size = sizeInStore(member, text)
  local bytes = call('HINCRBY', texts, 'bytes', size - sizeInStore(member, old))
  if bytes == size then keepStore(name) end
  while bytes > stores[name].bytes do
    bytes = removeMember(name, assert(call('ZRANGE', index, 0, 0)[1]))
  end
end

local function writeStore(name, member, text, at)
  changeStore(putMember, name, member, text, readStore(name, member), at)
end

-- Removes some of the members that were written before this time, and keeps the rest alive.
local function trimStore(name, before)
  local texts, index = storeKeys(name)
  local fields = call('HLEN', texts)
  assert(math.max(fields - 1, 0) == call('ZCARD', index))
  if fields == 0 then return end
  for _, member in ipairs(call('ZRANGE', index, '-inf', before, 'BYSCORE', 'LIMIT', 0, 200)) do
    removeMember(name, member)
  end
  keepStore(name)
end
`;
