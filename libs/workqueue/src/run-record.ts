// A run's record as both back ends store it: a JSON array, which takes a third of an object's bytes.
import { tryParseJson } from '#base';
import { z } from 'zod';
import { toName, unpackCause } from './causes.ts';
import { policy } from './policy.ts';
import type { RecordedWrite, RunRecord } from './report.ts';
import type { TakenKey } from './runner.ts';

const [text, number] = [z.string(), z.number()];
export const packedCause = z.tuple([text, text, text, text, text, text, number]);
const packedWrite = z.tuple([text, text, text, text, text, text]);

/** `recordDeath` in the Lua script writes the first eight. */
const packedRecord = z.tuple([
  z.enum(['succeeded', 'failed', 'timed-out', 'terminal', 'skipped', 'worker-died']),
  number, // startedAt
  number, // durationMs
  number, // waitedMs
  z.enum(['', 'pause', 'worker', 'previous-run', 'tenant-backlog', 'low-priority', 'slot']),
  text, // replica
  z.array(packedCause).catch([]),
  number, // moreCauses
  z.array(packedWrite).optional(),
  z
    .object({
      moreWrites: number.optional(),
      reason: text.optional(),
      requeueAfterMs: number.optional(),
      notes: z.record(text, text).optional(),
    })
    .optional(),
]);

type RunEnd = Pick<RunRecord, 'result' | 'durationMs' | 'replica' | 'reason' | 'requeueAfterMs'>;

/** Collects what a handler reports of its run, within the bounds of a record. */
export class RunRecorder {
  readonly #writes: z.infer<typeof packedWrite>[] = [];
  #moreWrites: number | undefined;
  #notes: Map<string, string> | undefined;

  readonly recordWrite = (write: RecordedWrite): void => {
    const { verb, kind, namespace, name, subresource, version } = write;
    if (this.#writes.length === policy.writesKept) {
      this.#moreWrites = (this.#moreWrites ?? 0) + 1;
      return;
    }
    this.#writes.push([
      toName(verb),
      toName(kind),
      toName(namespace),
      toName(name),
      toName(subresource),
      toName(version),
    ]);
  };

  readonly note = (given: Record<string, string>): void => {
    const notes = (this.#notes ??= new Map<string, string>());
    for (const [name, value] of Object.entries(given)) {
      if (notes.size < policy.notesKept || notes.has(name)) notes.set(toName(name), toName(value));
    }
  };

  /** The finished record, as one line of text. */
  encode(taken: TakenKey, end: RunEnd): string {
    const record: z.infer<typeof packedRecord> = [
      end.result,
      Math.round(taken.startedAt),
      Math.round(end.durationMs),
      Math.max(Math.round(taken.waitedMs), 0),
      taken.waitedFor ?? '',
      end.replica,
      taken.causes ?? [],
      taken.moreCauses ?? 0,
      this.#writes,
      {
        moreWrites: this.#moreWrites,
        reason: end.reason === undefined ? undefined : toName(end.reason),
        requeueAfterMs: end.requeueAfterMs && Math.round(end.requeueAfterMs),
        notes: this.#notes && Object.fromEntries(this.#notes),
      },
    ];
    return JSON.stringify(record);
  }
}

/** Gives nothing for a line that is no record, since an operator can write anything to its Redis. */
export function decodeRecord(line: string): RunRecord | undefined {
  const packed = tryParseJson(packedRecord, line);
  if (!packed) return undefined;
  const [result, startedAt, durationMs, waitedMs, waitedFor, replica, ...rest] = packed;
  const [causes, moreCauses, writes = [], details] = rest;
  return {
    startedAt,
    causes: causes.map(unpackCause),
    ...(moreCauses > 0 && { moreCauses }),
    waitedMs,
    ...(waitedFor && { waitedFor }),
    replica,
    durationMs,
    writes: writes.map(([verb, kind, namespace, name, subresource, version]) => ({
      verb,
      kind,
      ...(namespace && { namespace }),
      ...(name && { name }),
      ...(subresource && { subresource }),
      ...(version && { version }),
    })),
    result,
    ...details,
  };
}

/** An error's class and code, such as `ConflictError 409`: what can be kept of it without its text. */
export function reasonOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  const { name, status, code } = error as Error & { status?: unknown; code?: unknown };
  const isCode = (it: unknown) =>
    typeof it === 'number' || (typeof it === 'string' && /^[A-Z_]{2,40}$/.test(it));
  return [/^\w{1,64}$/.test(name) ? name : 'Error', ...[status, code].filter(isCode)].join(' ');
}
