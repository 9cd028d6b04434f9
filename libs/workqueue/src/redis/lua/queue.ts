import { backlogsReported } from '../../status.ts';
import { keys } from './keys.ts';
import { lanes } from './lanes.ts';
import { dispatch, prelude } from './prelude.ts';
import { runs } from './runs.ts';
import { workers } from './workers.ts';

/** What replicas ask for. `protocol.ts` has the type of each input and reply. */
const work = /* lua */ `
-- Ends each change. BullMQ's marker wakes one idle worker, whose own call wakes the next.
local function settle()
  saveTurn()
  local due = tonumber(call('ZRANGE', prefix .. 'timers', 0, 0, 'WITHSCORES')[2])
  reply.more, reply.dueInMs = choose() ~= nil, due and due - now
  if reply.more or (due and earliestSet <= due) then call('ZADD', prefix .. 'marker', 0, '0') end
end

function ops.add(input)
  for _, item in ipairs(input.items) do
    if item.wrote then remember(item.key, item.wrote.versions, item.wrote.unversioned) else add(item) end
  end
  settle()
end

function ops.next(input)
  if input.finish then finish(input.finish) end
  local ask = input.take
  if ask then
    local worker = decoded(call('HGET', prefix .. 'workers', ask.worker))
    if not (worker and worker.counts) then updateWorkers({ [ask.worker] = ask.slots }) end
    recoverStalled()
    fireTimers()
    reply.turn = take(ask.id, ask.token, ask.worker)
  end
  settle()
end

function ops.beat(input)
  updateWorkers(input.workers, input.left)
  recoverStalled()
  fireTimers()
  reply.departures = departures
  settle()
end
`;

/** What `admin.ts` asks for. */
const administration = /* lua */ `
function ops.status()
  local timers = prefix .. 'timers'
  -- With no replica alive, nobody fires the timers, but their keys are waiting all the same.
  local overdue = call('ZCOUNT', timers, '-inf', now)
  local function age(set)
    return math.max(now - (tonumber(call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or now), 0)
  end
  reply.workers, reply.slots = liveWorkers()
  reply.depth = call('ZCARD', prefix .. 'waiting') + overdue
  reply.delayed = call('ZCARD', timers) - overdue
  reply.running = call('HLEN', prefix .. 'runs')
  reply.failing = call('ZCARD', prefix .. 'failing')
  reply.oldestFailingMs = age(prefix .. 'failing')
  reply.oldestWaitingMs = math.max(age(prefix .. 'waiting'), age(timers))
  reply.paused = paused ~= false
  local top = call('ZRANGE', prefix .. 'backlog', 0, ${backlogsReported - 1}, 'REV', 'WITHSCORES')
  for i = 1, #top, 2 do
    reply.backlogs = reply.backlogs or {}
    table.insert(reply.backlogs, { tenant = top[i], depth = tonumber(top[i + 1]) })
  end
end

function ops.failing(input)
  local found = call('ZRANGE', prefix .. 'failing', input.first, input.last, 'WITHSCORES')
  for i = 1, #found, 2 do
    local entry = load(found[i])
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
    local entry = load(key)
    if entry and entry.failures then
      cancelTimer(key, entry)
      want(key, entry, 'normal')
      save(key, entry)
      reply.retried = reply.retried + 1
    end
  end
  settle()
end

function ops.pause(input)
  paused = input.paused
  if paused then call('HSET', prefix .. 'state', 'paused', 1) else call('HDEL', prefix .. 'state', 'paused') end
  settle()
end

function ops.remove()
  reply.workers = liveWorkers()
  if reply.workers > 0 then return end
  for _, lane in ipairs({ 'normal', 'low' }) do
    for _, tenant in ipairs(call('ZRANGE', prefix .. 'tenants:' .. lane, 0, -1)) do
      call('UNLINK', lineOf(tenant, lane))
    end
  end
  for _, id in ipairs(call('HKEYS', prefix .. 'runs')) do call('UNLINK', prefix .. id) end
  local names = 'state tenants:normal tenants:low held passed waiting backlog keys timers failing '
    .. 'runs uncharged workers active wait stalled marker meta events'
  for name in string.gmatch(names, '%S+') do call('UNLINK', prefix .. name) end
end
`;

/** The one script that reads and changes a queue, so that each change is atomic. */
export const queueLua = [prelude, lanes, keys, runs, workers, work, administration, dispatch].join(
  '',
);
