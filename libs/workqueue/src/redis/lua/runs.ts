import { policy } from '../../policy.ts';
import { timing } from '../timing.ts';

/**
 * A run is a BullMQ job that is created active: it is in BullMQ's `active` list and has an
 * `ID:lock`, which BullMQ renews. If that expires, BullMQ moves the job to its `wait` list.
 *
 * | Key | Type | Contents |
 * | --- | --- | --- |
 * | `runs` | hash | The key of each job, by the job's id |
 */
export const runs = /* lua */ `
local function getRunningEntry(key)
  local entry = getEntry(key)
  check(entry.run, 'a key has a job, but its entry has no run')
  return entry
end

local function registerJob(id, key)
  records = records + call('HSET', named.runs, id, key)
  call('LPUSH', named.active, id)
end

local function waitReason(entry)
  if now - entry.since < ${policy.notableWaitMs} then return nil end
  if resumedAt > entry.since then return 'pause' end
  if servedAt > entry.since then return 'worker' end
  return entry.behind or (entry.wanted == 'low' and 'low-priority' or 'slot')
end

local function startRun(id, input, tenant, wonIn)
  local lane = chooseLane(tenant, wonIn)
  local key = call('ZRANGE', laneKey(tenant, lane), '0', '0')[1]
  local entry = getEntry(key)
  check(entry.wanted == lane and entry.tenant == tenant and not entry.run, 'a key is in the wrong lane')
  removeFromLane(key, entry)
  charge(tenant, 1)
  countStart(wonIn, input.worker)
  cancelTimer(key, entry)
  entry.run = {
    id = id, worker = input.worker, replica = input.replica, tenant = tenant, lane = lane,
    versions = entry.versions, causes = entry.causes, moreCauses = tonumber(entry.moreCauses),
    startedAt = now, waitedMs = now - entry.since, waitedFor = waitReason(entry),
  }
  entry.wanted, entry.since, entry.versions = nil, nil, nil
  entry.causes, entry.moreCauses, entry.behind = nil, nil, nil
  saveEntry(key, entry)
  registerJob(id, key)
  return key, entry
end

-- Locks the next key, if any may start. A worker that missed the reply asks again with the same
-- job id, and gets the same key.
local function takeKey(id, token, input)
  local key = call('HGET', named.runs, id)
  local entry = key and getRunningEntry(key)
  if not key then
    local tenant, lane = chooseTenant(shards[input.worker] and input.worker)
    if not tenant then return nil end
    key, entry = startRun(id, input, tenant, lane)
  end
  call('SET', prefix .. id .. ':lock', token, 'PX', '${timing.lockMs}')
  local past, isPastDamaged = loadPast(key)
  local justForgot = now - (forgotAt or 0) < ${policy.recoveringMs} or lostLockMayBeValid(${policy.recoveringMs})
  local unversioned
  for stream in pairs(past.unversioned) do
    unversioned = unversioned or {}
    table.insert(unversioned, stream)
  end
  local run = entry.run
  return {
    key = key, tenant = run.tenant, startedAt = run.startedAt or now, previous = previousRecord(key),
    waitedMs = run.waitedMs, waitedFor = run.waitedFor, causes = run.causes, moreCauses = run.moreCauses,
    failures = entry.failures or 0, recovered = entry.deaths ~= nil or isPastDamaged or justForgot,
    versions = mergeVersions(past.versions, run.versions), unversioned = unversioned,
  }
end

-- Frees a job's slot and counts its failure, if any. Gives nothing if the job has already ended.
local function endRun(id, failure)
  local key = call('HGET', named.runs, id)
  if not key then return nil end
  local entry = getRunningEntry(key)
  local run = entry.run
  records = records - call('HDEL', named.runs, id)
  local shard = shards[run.worker or '']
  if shard then shard.busy = shard.busy - 1 end
  call('LREM', named.active, '-1', id)
  call('DEL', prefix .. id .. ':lock')
  if call('SREM', named.uncharged, id) == 1 then
    records = records - 1
  else
    charge(run.tenant, -1)
  end
  if failure then
    records = records + call('ZADD', named.failing, 'NX', now, key)
    if not entry.failures then
      entry.firstStartedAt = run.startedAt or now
      entry.firstQueuedAt = entry.firstStartedAt - run.waitedMs
    end
    entry.failures = (entry.failures or 0) + 1
    entry.versions = mergeVersions(entry.versions, run.versions)
  elseif entry.failures then
    records = records - call('ZREM', named.failing, key)
    entry.failures, entry.firstStartedAt, entry.firstQueuedAt = nil, nil, nil
  end
  entry.run, entry.error, entry.timedOut = nil, failure, nil
  return key, entry, run
end

local function finishRun(outcome)
  local key, entry, run = endRun(outcome.id, outcome.error)
  if not key then return end
  entry.deaths, entry.timedOut = nil, outcome.result == 'timed-out' or nil
  if outcome.result == 'succeeded' then
    noteSuccess(run.tenant)
    if shards[run.worker or ''] then shards[run.worker].succeededAt = now end
  end
  recordOutcome(key, run, outcome)
  recordUsage(run, outcome.error or outcome.terminal)
  local wrote = outcome.wrote or {}
  recordPast(key, mergeVersions(wrote.versions, run.versions), wrote.unversioned)
  if entry.wanted then
    entry.behind = 'previous-run'
    pushToLane(key, entry)
  end
  if outcome.requeueAfterMs then
    setTimer(key, entry, outcome.error and run.lane or 'normal', outcome.requeueAfterMs)
  end
  saveEntry(key, entry)
end

-- Takes a key back from a worker whose lock has expired. The first time, the key goes to the front
-- of its lane. After that it may be what kills workers, so it is quarantined. Adds do not shorten a
-- quarantine, because a restarted process adds every key. The jitter separates the guilty key from
-- those that only ran beside it.
local function recoverRun(id)
  local key, entry, run = endRun(id, 'its worker died, stalled or lost Redis during the run')
  if not key then return end
  recordDeath(key, run)
  recordUsage(run, true)
  local lane = entry.wanted == 'normal' and 'normal' or run.lane
  entry.deaths, entry.wanted = (entry.deaths or 0) + 1, nil
  if entry.deaths == 1 then
    addCause(entry, causeOf('recovery'))
    requestRun(key, entry, lane, true)
  else
    local ms = math.min(${policy.quarantine.baseMs} * 4 ^ (entry.deaths - 2), ${policy.quarantine.maxMs})
    cancelTimer(key, entry)
    setTimer(key, entry, lane, ms * (1 - math.random() / 2))
    entry.quarantined = true
    writeStore('quarantined', key, '')
  end
  saveEntry(key, entry)
  reply.recovered = reply.recovered or {}
  table.insert(reply.recovered, { key = key, deaths = entry.deaths })
end

local function recoverStalledRuns()
  for _, id in ipairs(call('RPOP', named.wait, 1000) or {}) do
    recoverRun(id)
    call('DEL', prefix .. id, named.events)
  end
end
`;
