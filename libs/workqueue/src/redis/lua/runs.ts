import { policy } from '../../policy.ts';
import { timing } from '../timing.ts';

/**
 * A run is a BullMQ job that is born active: it is in BullMQ's `active` list and
 * has an `ID:lock`, which BullMQ renews. If that expires, BullMQ moves the job to its `wait` list.
 *
 * | Key | Type | Holds |
 * | --- | --- | --- |
 * | `runs` | hash | The key of each job |
 */
export const runs = /* lua */ `
local function start(id, worker, tenant, wonIn)
  local lane = laneFor(tenant, wonIn)
  local key = call('ZRANGE', lineOf(tenant, lane), 0, 0)[1]
  local entry = load(key)
  remove(key, entry)
  charge(tenant, 1)
  countStart(wonIn)
  cancelTimer(key, entry)
  entry.run = {
    worker = worker, tenant = tenant, lane = lane,
    versions = entry.versions, waitedMs = now - entry.since,
  }
  entry.wanted, entry.since, entry.versions = nil, nil, nil
  save(key, entry)
  call('HSET', prefix .. 'runs', id, key)
  call('LPUSH', prefix .. 'active', id)
  return key, entry
end

-- Locks the next key, if any may start. A worker that missed the reply asks again with the same
-- job id, and gets the same key.
local function take(id, token, worker)
  local key = call('HGET', prefix .. 'runs', id)
  local entry = key and load(key)
  if not key then
    local tenant, lane = choose()
    if not tenant then return nil end
    key, entry = start(id, worker, tenant, lane)
  end
  call('SET', prefix .. id .. ':lock', token, 'PX', ${timing.lockMs})
  local past, unversioned = recall(key), nil
  for stream in pairs(past.unversioned) do
    unversioned = unversioned or {}
    table.insert(unversioned, stream)
  end
  return {
    key = key, tenant = entry.run.tenant, waitedMs = entry.run.waitedMs,
    failures = entry.failures or 0, recovered = entry.deaths ~= nil,
    versions = merge(past.versions, entry.run.versions), unversioned = unversioned,
  }
end

-- Frees a job's slot. Gives nothing if the job has ended before.
local function endRun(id, error)
  local key = call('HGET', prefix .. 'runs', id)
  if not key then return nil end
  call('HDEL', prefix .. 'runs', id)
  call('LREM', prefix .. 'active', -1, id)
  call('DEL', prefix .. id .. ':lock')
  local entry = load(key)
  local run = entry.run
  if call('SREM', prefix .. 'uncharged', id) == 0 then charge(run.tenant, -1) end
  if error then
    call('ZADD', prefix .. 'failing', 'NX', now, key)
    entry.failures, entry.versions = (entry.failures or 0) + 1, merge(entry.versions, run.versions)
  elseif entry.failures then
    call('ZREM', prefix .. 'failing', key)
    entry.failures = nil
  end
  entry.run, entry.error = nil, error
  return key, entry, run
end

local function finish(outcome)
  local key, entry, run = endRun(outcome.id, outcome.error)
  if not key then return end
  entry.deaths = nil
  local wrote = outcome.wrote or {}
  remember(key, merge(wrote.versions, run.versions), wrote.unversioned)
  if entry.wanted then push(key, entry) end
  if outcome.againInMs then
    schedule(key, entry, outcome.error and run.lane or 'normal', outcome.againInMs)
  end
  save(key, entry)
end

-- After one death a key goes first. After more it may be the cause, so it sits out a wait that no
-- add cuts short: a restarted process adds every key. The jitter parts it from its bystanders.
local function recover(id)
  local key, entry, run = endRun(id, 'its worker died, stalled or lost Redis during the run')
  if not key then return end
  local lane = entry.wanted == 'normal' and 'normal' or run.lane
  entry.deaths, entry.wanted = (entry.deaths or 0) + 1, nil
  if entry.deaths == 1 then
    want(key, entry, lane, true)
  else
    local ms = math.min(${policy.quarantine.baseMs} * 4 ^ (entry.deaths - 2), ${policy.quarantine.maxMs})
    cancelTimer(key, entry)
    schedule(key, entry, lane, ms * (1 - math.random() / 2))
    entry.quarantined = true
  end
  save(key, entry)
  reply.recovered = reply.recovered or {}
  table.insert(reply.recovered, { key = key, deaths = entry.deaths })
end

local function recoverStalled()
  for _, id in ipairs(call('RPOP', prefix .. 'wait', 1000) or {}) do
    recover(id)
    call('DEL', prefix .. id, prefix .. 'events')
  end
end
`;
