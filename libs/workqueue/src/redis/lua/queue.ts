import { backlogsReported } from '../../status.ts';
import { history } from './history.ts';
import { keys } from './keys.ts';
import { lanes } from './lanes.ts';
import { pause } from './pause.ts';
import { dispatch, prelude } from './prelude.ts';
import { repair } from './repair.ts';
import { runs } from './runs.ts';
import { state } from './state.ts';
import { workers } from './workers.ts';

/** What replicas ask for. `protocol.ts` has the type of each input and reply. */
const replicaOps = /* lua */ `
-- Ends each change. BullMQ's marker wakes one idle worker, whose own call wakes the next.
local function commit()
  saveState()
  local due = tonumber(call('ZRANGE', prefix .. 'timers', 0, 0, 'WITHSCORES')[2])
  reply.more, reply.dueInMs = chooseTenant() ~= nil, due and due - now
  if reply.more or (due and earliestNewTimer <= due) then call('ZADD', prefix .. 'marker', 0, '0') end
end

function ops.add(input)
  for _, item in ipairs(input.items) do
    if item.forget then
      forgetVersions()
    elseif item.wrote then
      recordPast(item.key, item.wrote.versions, item.wrote.unversioned)
    else
      addKey(item)
    end
  end
  commit()
end

function ops.next(input)
  if input.finish then finishRun(input.finish) end
  local take = input.take
  if take then
    local worker = decodeTable(call('HGET', prefix .. 'workers', take.worker))
    if not (worker and worker.counts) then updateWorkers({ [take.worker] = take.slots }) end
    recoverStalledRuns()
    fireTimers()
    reply.taken = takeKey(take.id, take.token, take.worker)
  end
  commit()
end

function ops.heartbeat(input)
  updateWorkers(input.workers, input.left)
  checkRecords()
  recoverStalledRuns()
  fireTimers()
  reply.departures, reply.decision = departures, currentDecision()
  commit()
end

function ops.syncPause(input)
  currentDecision()
  applyDecision(input.decision)
  reply.decision = currentDecision()
  if input.durable ~= nil and input.decision.at == reply.decision.at then
    call('HSET', stateKey, 'pauseSeenAt', input.decision.at, 'pauseDurable', input.durable and 1 or 0)
  end
  commit()
end
`;

/** What `admin.ts` asks for. */
const adminOps = /* lua */ `
local readOnly = { status = true, failing = true }

function ops.status()
  local timers = prefix .. 'timers'
  -- With no replica alive nobody fires the timers, but their keys are waiting all the same.
  local overdue = call('ZCOUNT', timers, '-inf', now)
  local function age(set)
    return math.max(now - (tonumber(call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or now), 0)
  end
  reply.workers, reply.slots = countLiveWorkers()
  reply.depth = call('ZCARD', prefix .. 'waiting') + overdue
  reply.delayed = call('ZCARD', timers) - overdue
  reply.running = call('HLEN', prefix .. 'runs')
  reply.failing = call('ZCARD', prefix .. 'failing')
  reply.oldestFailingMs = age(prefix .. 'failing')
  reply.oldestWaitingMs = math.max(age(prefix .. 'waiting'), age(timers))
  reply.paused = paused
  local top = call('ZRANGE', prefix .. 'backlog', 0, ${backlogsReported - 1}, 'REV', 'WITHSCORES')
  for i = 1, #top, 2 do
    reply.backlogs = reply.backlogs or {}
    -- The tenant becomes a metric's label, and the queue's owner chooses its length.
    table.insert(reply.backlogs, { tenant = string.sub(top[i], 1, 253), depth = tonumber(top[i + 1]) })
  end
end

function ops.failing(input)
  local found = call('ZRANGE', prefix .. 'failing', input.first, input.last, 'WITHSCORES')
  for i = 1, #found, 2 do
    local entry = getEntry(found[i])
    local due = not entry.wanted and tonumber(call('ZSCORE', prefix .. 'timers', found[i]))
    reply.keys = reply.keys or {}
    table.insert(reply.keys, {
      key = found[i], tenant = entry.tenant, failures = entry.failures, error = entry.error,
      failingForMs = now - found[i + 1], retryInMs = due and math.max(due - now, 0) or 0,
      quarantined = entry.quarantined == true,
    })
  end
end

function ops.retry(input)
  reply.retried = 0
  for _, key in ipairs(input.keys) do
    local entry = findEntry(key)
    if entry and entry.failures then
      cancelTimer(key, entry)
      requestRun(key, entry, 'normal')
      saveEntry(key, entry)
      reply.retried = reply.retried + 1
    end
  end
  commit()
end

-- With a time, it repeats a decision that was made before.
function ops.pause(input)
  if input.at then applyDecision(input) else decideNow(input.paused) end
  reply.decision, reply.workers = currentDecision(), countLiveWorkers()
  local seen = call('HMGET', stateKey, 'pauseSeenAt', 'pauseDurable')
  if tonumber(seen[1]) == reply.decision.at then reply.durable = seen[2] == '1' end
  commit()
end

function ops.remove()
  reply.workers = countLiveWorkers()
  if reply.workers > 0 then return end
  if paused then
    decideNow(false)
    reply.resumed = currentDecision()
  end
  for id in pairs(readAll('hash', 'runs')) do call('UNLINK', prefix .. id) end
  deleteKeys()
  call('UNLINK', stateKey, prefix .. 'workers')
end
`;

/** The one script that reads and changes a queue, so that each change is atomic. */
export const queueLua = [
  ...[prelude, state, lanes, history, keys, runs, workers, pause, repair],
  ...[replicaOps, adminOps, dispatch],
].join('');
