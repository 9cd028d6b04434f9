import { policy } from '../../policy.ts';

/**
 * Why keys are queued and how their runs end: the counterpart of `causes.ts` and
 * `memory/run-history.ts`. These stores have a text for each key:
 *
 * | Store | Text |
 * | --- | --- |
 * | `history` | The tenant in JSON, then a line `TIME RECORD` for each run, the newest first |
 * | `terminal` | The tenant and the error, in JSON |
 * | `quarantined` | Empty |
 */
export const runHistory = /* lua */ `
local function causeOf(type)
  return { type, '', '', '', '', '', 1 }
end

local function areCauses(causes)
  if type(causes) ~= 'table' then return false end
  for _, cause in ipairs(causes) do
    if type(cause) ~= 'table' or type(cause[7]) ~= 'number' then return false end
  end
  return causes[1] ~= nil
end

local function addCause(entry, cause)
  local causes = entry.causes or {}
  entry.causes = causes
  for at, it in ipairs(causes) do
    if it[5] == cause[5] and it[1] == cause[1] and it[2] == cause[2] and it[3] == cause[3] and it[4] == cause[4] then
      cause[7] = cause[7] + table.remove(causes, at)[7]
      break
    end
  end
  causes[#causes + 1] = cause
  if #causes > ${policy.causesKept} then
    entry.moreCauses = (tonumber(entry.moreCauses) or 0) + table.remove(causes, 1)[7]
  end
end

local function previousRecord(key)
  return string.match(readStore('history', key) or '', '\\n%d+ ([^\\n]*)')
end

local function lastTenantOf(key)
  local line = string.match(readStore('history', key) or '', '^[^\\n]*')
  local tenant = (decodeTable('[' .. line .. ']') or {})[1]
  if type(tenant) == 'string' then return tenant end
end

local function recordRun(key, tenant, record)
  local old = readStore('history', key)
  local text = cjson.encode(tenant) .. '\\n' .. wholeNowText .. ' ' .. record
  local first = old and string.find(old, '\\n', 1, true)
  if first then
    local stop, room = first, ${policy.runBytesKept} - #text
    for _ = 2, ${policy.runsKept} do
      local at = tonumber(string.match(old, '^%d+', stop + 1))
      local lineEnd = string.find(old, '\\n', stop + 1, true) or #old + 1
      if not at or at <= now - stores.history.keptMs or lineEnd - first > room then break end
      stop = lineEnd
    end
    text = text .. string.sub(old, first, stop - 1)
  end
  changeStore(putMember, 'history', key, text, old)
end

-- The start of a record as run-record.ts packs it.
local function recordDeath(key, run)
  local startedAt = math.floor(tonumber(run.startedAt) or now)
  recordRun(key, run.tenant, cjson.encode({
    'worker-died', startedAt, math.floor(now) - startedAt, math.floor(run.waitedMs), run.waitedFor or '',
    run.replica or '', run.causes or {}, run.moreCauses or 0,
  }))
end

local hasTerminal

local function recordOutcome(key, run, outcome)
  recordRun(key, run.tenant, outcome.record)
  if hasTerminal == nil then hasTerminal = readIndex('EXISTS', 'terminal') == 1 end
  if outcome.terminal then
    hasTerminal = true
    writeStore('terminal', key, cjson.encode({ tenant = run.tenant, error = outcome.terminal }))
  elseif hasTerminal and not (outcome.result == 'skipped' and outcome.requeueAfterMs) then
    changeStore(removeMember, 'terminal', key)
  end
end

-- A full Redis is better used for keys than for their history, which is then given up bit by bit.
local function trimStores(isFull)
  local known = readIndex('ZCARD', 'history') or 0
  if known > (parseCount(call('HGET', stateKey, 'knownKeys')) or 0) then
    call('HSET', stateKey, 'knownKeys', known)
  end
  for name, limits in pairs(stores) do
    local givesWay = isFull and name == 'history'
    changeStore(trimStore, name, givesWay and now or now - limits.keptMs)
  end
end
`;
