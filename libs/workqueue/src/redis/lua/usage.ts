import { policy } from '../../policy.ts';
import { timing } from '../timing.ts';

/** In one period. Further tenants are counted together, under the empty name. */
const mostTenants = 5_000;

/**
 * What each tenant's runs have cost lately. The expiring hash `usage:PERIOD` has, by tenant, the runs
 * that ended in that period, how many of them were errors, and their summed run time and wait in ms.
 */
export const usage = /* lua */ `
local period = math.floor(now / ${timing.usagePeriodMs})
local usageKey

local function parseUsage(text)
  local runs, errors, runMs, waitMs = string.match(text or '', '^(%d+) (%d+) (%d+) (%d+)$')
  return tonumber(runs) or 0, tonumber(errors) or 0, tonumber(runMs) or 0, tonumber(waitMs) or 0
end

local function addUsage(run, isError)
  local tenant = string.sub(run.tenant, 1, ${policy.longestName})
  local old = call('HGET', usageKey, tenant)
  if not old and call('HLEN', usageKey) >= ${mostTenants} then
    tenant, old = '', call('HGET', usageKey, '')
  end
  local runs, errors, runMs, waitMs = parseUsage(old)
  call('HSET', usageKey, tenant, string.format('%d %d %d %d', runs + 1, errors + (isError and 1 or 0),
    runMs + math.max(now - (run.startedAt or now), 0) + 0.5, waitMs + math.max(run.waitedMs, 0) + 0.5))
  if not old then call('PEXPIRE', usageKey, ${2 * timing.usagePeriodMs}) end
end

local function recordUsage(run, isError)
  usageKey = usageKey or prefix .. 'usage:' .. period
  if not pcall(addUsage, run, isError) then call('UNLINK', usageKey) end
end
`;
