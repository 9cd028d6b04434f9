import { timing } from '../timing.ts';

/**
 * The start of each script. KEYS[1] is the prefix of every key that it touches, and ARGV[1] is
 * `{op, session, input}` in JSON. Times are Redis's, so no client's clock matters.
 */
export const prelude = /* lua */ `
local call, prefix = redis.call, KEYS[1]
local request = cjson.decode(ARGV[1])
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 100) / 10
local ops, reply = {}, {}

local function decoded(json)
  return json and cjson.decode(json) or nil
end

-- Whether Redis still has every call that this client was told had run. Each call leaves its
-- number. A session that has lost one stays lost, since the reply that says so can be lost too.
local function intact(session)
  local key = prefix .. 'session:' .. session.id
  local stored = tonumber(call('GET', key)) or 0
  if stored < session.confirmed then return false end
  reply.previousCall = stored
  -- A full Redis refuses only a script's first write, and never this one. So all but adds go on,
  -- and the queue can drain.
  if request.op ~= 'add' then call('PEXPIRE', key, ${timing.sessionMs}) end
  call('SET', key, math.max(stored, session.call), 'PX', ${timing.sessionMs})
  return true
end
`;

/** The end of each script. */
export const dispatch = /* lua */ `
if request.session and not intact(request.session) then return '{"lost":true}' end
ops[request.op](request.input)
return cjson.encode(reply)
`;
