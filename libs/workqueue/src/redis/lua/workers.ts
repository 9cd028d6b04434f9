import { timing } from '../timing.ts';

/**
 * The hash `workers` has each worker's slots, its last beat, and whether it `counts`. One that is
 * stopping or has fallen silent does not: its free slots are no reserve for anyone, and its runs
 * must not hold their tenants back on the workers that remain.
 */
export const workers = /* lua */ `
local function allWorkers()
  local all, fields = {}, call('HGETALL', prefix .. 'workers')
  for i = 1, #fields, 2 do all[fields[i]] = cjson.decode(fields[i + 1]) end
  return all
end

local function isAlive(worker)
  return worker.beatAt > now - ${timing.workerMs}
end

local function liveWorkers()
  local live, sum = 0, 0
  for _, worker in pairs(allWorkers()) do
    if isAlive(worker) then live, sum = live + 1, sum + worker.slots end
  end
  return live, sum
end

local function chargeRunsOf(worker, counts)
  local jobs = call('HGETALL', prefix .. 'runs')
  for i = 1, #jobs, 2 do
    local run = load(jobs[i + 1]).run
    if run.worker == worker and call(counts and 'SREM' or 'SADD', prefix .. 'uncharged', jobs[i]) == 1 then
      charge(run.tenant, counts and 1 or -1)
    end
  end
end

-- Takes these workers' beats, and removes the one that has left and those long silent.
local function updateWorkers(beats, left)
  local all = allWorkers()
  for id, count in pairs(beats) do
    all[id] = { slots = count, beatAt = now, counts = all[id] and all[id].counts }
  end
  slots = 0
  for id, worker in pairs(all) do
    local counts = id ~= left and worker.slots > 0 and worker.beatAt > now - ${timing.silentMs}
    local changed = counts ~= worker.counts
    if changed then chargeRunsOf(id, counts) end
    worker.counts = counts
    if counts then slots = slots + worker.slots end
    if id == left or not isAlive(worker) then
      departures = departures + call('HDEL', prefix .. 'workers', id)
    elseif changed or beats[id] then
      call('HSET', prefix .. 'workers', id, cjson.encode(worker))
    end
  end
  call('HSET', prefix .. 'state', 'slots', slots, 'departures', departures)
end
`;
