import { timing } from '../timing.ts';

/**
 * The start of each script. KEYS[1] is the prefix of every key that it touches, and ARGV[1] is
 * `{op, session, input}` in JSON. Times are Redis's, so no client's clock matters.
 */
export const prelude = /* lua */ `
local call, prefix = redis.call, KEYS[1]
-- Any user's script can change the settings of the global cjson, for all scripts.
local cjson = cjson.new()
local request = cjson.decode(ARGV[1])
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 100) / 10
-- Redis turns a number into text anew for each command, and slowly.
local wholeNowText = string.format('%d', now)
local nowText = string.format('%s.%d', wholeNowText, math.floor(time[2] / 100) % 10)
-- The read-only operations report damage, and leave it alone.
local ops, readOnly, reply = {}, {}, {}

-- Ends the operation if the stored records contradict each other. They are then rebuilt.
local function check(isConsistent, problem)
  if not isConsistent then error(problem, 0) end
end

-- Gives nothing unless the text is a JSON object or array.
local function decodeTable(json)
  local ok, value = pcall(cjson.decode, json)
  if ok and type(value) == 'table' then return value end
end

-- Removes the key with this name unless it has the expected type.
local function dropUnless(expected, name)
  if call('TYPE', prefix .. name).ok ~= expected then call('UNLINK', prefix .. name) end
end

-- Turns a reply of alternating names and values into a table.
local function byName(flat)
  local values = {}
  for i = 1, #flat, 2 do values[flat[i]] = flat[i + 1] end
  return values
end

local function newEpoch()
  return time[1] .. '.' .. time[2]
end
`;

/** The errors with which a server declines a command. They say nothing about the stored data. */
const refusals = 'OOM NOPERM ACL READONLY NOREPLICAS MISCONF TRYAGAIN cluster Cluster non.local';

/**
 * The end of each script, which must have defined these:
 *
 * - `readEpoch()` gives the epoch, which is a name for the data since its last rebuild.
 * - `rebuild()` makes the records consistent again, and begins a new epoch.
 * - `noteLoss()` is told that Redis has lost calls which it had confirmed.
 */
export const dispatch = /* lua */ `
-- Says whether Redis still has every call that this client was told had run. Each call stores its
-- number with the epoch, so that a rebuild looks like a loss to every client. A session that has
-- lost a call stays lost, since the reply that says so can be lost too.
local function recordCall(session, epoch)
  local key = prefix .. 'session:' .. session.id
  -- A full Redis can refuse only a script's first write, and never refuses PEXPIRE. So everything
  -- but adds goes on, and the queue can drain.
  if request.op ~= 'add' then call('PEXPIRE', key, ${timing.sessionMs}) end
  local number, storedEpoch = string.match(call('GET', key) or '', '^(%d+) (.*)$')
  local stored = tonumber(number) or 0
  if stored < session.confirmed then noteLoss() end
  if storedEpoch ~= epoch then stored = 0 end
  if stored < session.confirmed then return false end
  reply.previousCall = stored
  call('SET', key, string.format('%d %s', math.max(stored, session.call), epoch), 'PX', ${timing.sessionMs})
  return true
end

local ok, failure = pcall(function()
  local epoch = readEpoch()
  if request.session and not recordCall(request.session, epoch) then
    reply = { lost = true }
  else
    ops[request.op](request.input)
  end
end)
if ok then return cjson.encode(reply) end

local cause = type(failure) == 'table' and failure.err or tostring(failure)
for refusal in string.gmatch('${refusals}', '%S+') do
  if string.find(cause, refusal) then return redis.error_reply(cause) end
end
if readOnly[request.op] then return redis.error_reply('ERR its records are damaged: ' .. cause) end
rebuild()
return cjson.encode({ lost = true, damage = cause })
`;
