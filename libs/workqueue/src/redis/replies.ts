// The replies of `lua/reports.ts`. They are parsed, because they repeat what an operator can write.
import { tryParseJson } from '#base';
import { z } from 'zod';
import { unpackCause } from '../causes.ts';
import type { QueueId } from '../identity.ts';
import type { KeyReport } from '../report.ts';
import { decodeRecord, packedCause } from '../run-record.ts';
import { stalledMs } from '../stall.ts';
import { backlogsReported, type QueueStatus } from '../status.ts';

/** A key whose last run failed. */
export interface FailingKey {
  key: string;
  tenant: string;
  /** How many runs have failed in a row, and how long ago the first of them did. */
  failures: number;
  failingForMs: number;
  /** The first 1,000 characters of the last error. It can contain a tenant's text. */
  error: string;
  /** 0 if the key is waiting or running. */
  retryInMs: number;
  /** Workers keep dying under this key, so adds do not bring its retry forward. */
  quarantined: boolean;
}

/** A key whose last run ended in an error that is not retried. */
export interface TerminalKey {
  key: string;
  tenant: string;
  agoMs: number;
  /** The first 1,000 characters of the error. It can contain a tenant's text. */
  error: string;
}

/** A key that a worker has taken. A worker of release 0.1 gives an empty `replica` and a `forMs` of 0. */
export interface RunningKey {
  key: string;
  tenant: string;
  replica: string;
  forMs: number;
}

/** One tenant's part of a queue. */
export interface TenantUsage {
  tenant: string;
  /** Its keys that wait now, how long the first in line has waited, and its keys that run now. */
  waiting: number;
  oldestWaitingMs: number;
  running: number;
  /** Its runs that ended in the window, and those of them that failed or were terminal. */
  runs: number;
  errors: number;
  /** The summed waits and lengths of those runs. `runMs` includes the runs in progress. */
  waitMs: number;
  runMs: number;
}

const [text, number] = [z.string(), z.number()];
/** Lua cannot tell an empty list from an empty object, so a reply leaves an empty list out. */
const list = <T extends z.ZodType>(item: T) => z.array(item).default([]);
const unfinishedKey = z.object({ tenant: text, queuedMs: number, startedMs: number });

const statusReply = z.object({
  depth: number,
  oldestWaitingMs: number,
  running: number,
  delayed: number,
  failing: number,
  oldestFailingMs: number,
  terminal: number,
  quarantined: number,
  workers: number,
  slots: number,
  shards: number,
  unowned: number,
  silentWorkers: number,
  recentWorkerDeaths: number,
  sinceWorkerDeathMs: number.optional(),
  paused: z.boolean(),
  sinceSuccessMs: number.optional(),
  sinceDataLossMs: number.optional(),
  refusedMs: number.default(0),
  refusal: text.optional(),
  backlogs: z
    .array(z.object({ tenant: text, depth: number }))
    .max(backlogsReported)
    .default([]),
});

const progressReply = z.object({
  sincePauseMs: number,
  sinceResumeMs: number.optional(),
  knownKeys: number,
  shardStalledMs: number,
  servedTenants: list(text),
  failingSample: list(unfinishedKey.extend({ timedOut: z.boolean() })),
  runs: list(unfinishedKey.extend({ isRetry: z.boolean() })),
  terminalSample: list(z.object({ tenant: text, startedMs: number })),
  idleTerminal: number,
  hasOldWorker: z.boolean().default(false),
  description: text.optional(),
});

export function parseStatus(id: QueueId, reply: unknown): QueueStatus {
  const status = statusReply.parse(reply);
  const { failingSample, runs, ...progress } = progressReply.parse(reply);
  const firstRuns = runs.filter(({ isRetry }) => !isRetry);
  const stalled = stalledMs({
    ...status,
    ...progress,
    unfinished: [...failingSample, ...firstRuns, ...progress.terminalSample],
    unfinishedCount: status.failing + firstRuns.length + progress.idleTerminal,
  });
  const timedOutShare = failingSample.filter((it) => it.timedOut).length / failingSample.length;
  return {
    ...id,
    ...status,
    stalledMs: progress.hasOldWorker ? undefined : status.paused ? 0 : stalled,
    pausedWaitingMs: Math.min(progress.sincePauseMs, status.oldestWaitingMs),
    oldestRunningMs: Math.max(0, ...runs.map(({ startedMs }) => startedMs)),
    failingTenants: new Set(failingSample.map(({ tenant }) => tenant)).size,
    timedOut: Math.round(status.failing * (timedOutShare || 0)),
    description: parseDescription(progress.description),
  };
}

function parseDescription(json: string | undefined): Record<string, string> | undefined {
  return tryParseJson(z.record(text, text), json);
}

const keysReply = <T extends z.ZodRawShape>(fields: T) =>
  z.object({ keys: list(z.object({ key: text, tenant: text, ...fields })) });

export const failingReply: z.ZodType<{ keys: FailingKey[] }> = keysReply({
  failures: number,
  failingForMs: number,
  error: text,
  retryInMs: number,
  quarantined: z.boolean(),
});

export const terminalReply: z.ZodType<{ keys: TerminalKey[] }> = keysReply({
  agoMs: number,
  error: text,
});

const runFields = { replica: text.default(''), forMs: number.default(0) };
export const runningReply: z.ZodType<{ keys: RunningKey[] }> = keysReply(runFields);

const causes = z.array(packedCause.transform(unpackCause)).catch([]);
const inspectReply = z.object({
  tenant: text.optional(),
  waiting: z
    .object({
      forMs: number,
      priority: z.enum(['normal', 'low']),
      ahead: number,
      unowned: z.boolean().optional(),
      causes,
    })
    .optional(),
  running: z.object({ ...runFields, causes }).optional(),
  timer: z
    .object({ inMs: number, reason: z.enum(['requeue', 'backoff', 'quarantine']) })
    .optional(),
  failing: z.object({ failures: number, forMs: number, error: text }).optional(),
  terminal: z.object({ agoMs: number, error: text }).optional().catch(undefined),
  runs: list(text).transform((lines) => lines.flatMap((line) => decodeRecord(line) ?? [])),
});

export function parseKeyReport(key: string, reply: unknown): KeyReport {
  return { key, ...inspectReply.parse(reply) };
}

const figure = number.default(0);
const figures = z.object({
  waiting: figure,
  oldestWaitingMs: figure,
  running: figure,
  runs: figure,
  errors: figure,
  waitMs: figure,
  runMs: figure,
});
const tenantsReply = z.object({ windowMs: number, parts: list(figures.extend({ tenant: text })) });

export function parseTenants(reply: unknown): { windowMs: number; tenants: TenantUsage[] } {
  const { windowMs, parts } = tenantsReply.parse(reply);
  const tenants = new Map<string, TenantUsage>();
  for (const part of parts) {
    const sum = tenants.get(part.tenant);
    if (sum) for (const name of figures.keyof().options) sum[name] += part[name];
    else tenants.set(part.tenant, part);
  }
  return { windowMs, tenants: [...tenants.values()] };
}
