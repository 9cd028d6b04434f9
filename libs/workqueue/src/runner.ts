import { hostname } from 'node:os';
import { backoffMs, type Backoff } from '#base';
import { messageOf } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import { toName, unpackCause, type Causes } from './causes.ts';
import type { Handler, QueueOptions, RunResult, Versions } from './contract.ts';
import type { QueueId } from './identity.ts';
import { backoffOf, checkDescription, toDelay } from './input.ts';
import { QueueMetrics } from './metrics.ts';
import type { RunRecord, WaitReason } from './report.ts';
import { decodeRecord, reasonOf, RunRecorder } from './run-record.ts';
import { mergeWrites, type Writes } from './versions.ts';

/** A key that a back end has handed to a worker. */
export interface TakenKey extends Causes {
  key: string;
  tenant: string;
  failures: number;
  recovered: boolean;
  versions: Versions;
  /** Absent if there are none. */
  unversioned?: readonly string[];
  waitedMs: number;
  waitedFor?: WaitReason;
  /** Milliseconds since 1970. */
  startedAt: number;
  /** The record of the key's last run. */
  previous?: string;
}

/** A worker's exclusive right to a key. */
export interface KeyLock {
  readonly signal: AbortSignal;
  assertHeld(): void;
  /** Passes a run's writes on before it ends, in case it never does. */
  wrote?(writes: Writes): void;
}

/** How a run ended. */
export interface RunOutcome {
  result: Exclude<RunRecord['result'], 'worker-died'>;
  /** The message of an error that is retried, or of one that is not. */
  error?: string;
  terminal?: string;
  /** When to run the key again, if at all. */
  requeueAfterMs?: number;
  wrote?: Writes;
  /** For the key's history. */
  record: string;
}

type RunEnd = Omit<RunOutcome, 'wrote' | 'record'> & Pick<RunRecord, 'reason'>;

const runEnded = new Error(
  'the run has ended, so its key is no longer locked; is an await missing?',
);
const longestError = 1_000;

/** Runs a queue's handlers, in the same way on either back end. */
export class Runner implements Disposable {
  readonly id: QueueId;
  readonly telemetry: Telemetry;
  readonly metrics: QueueMetrics;
  /** What this process is called in the records of its runs. */
  readonly replica: string;
  readonly description: Record<string, string> | undefined;
  readonly #backoff: Backoff;

  /** Throws if an option is invalid. */
  constructor(
    id: QueueId,
    options: QueueOptions | undefined,
    telemetry: Telemetry,
    replica = hostname(),
  ) {
    this.#backoff = backoffOf(id.name, options);
    this.description = options?.description && { ...options.description };
    checkDescription(id.name, this.description ?? {});
    this.id = id;
    this.replica = toName(replica);
    this.telemetry = { ...telemetry, log: telemetry.log.child({ queue: id.name }) };
    this.metrics = new QueueMetrics(id, telemetry);
  }

  /** Never rejects. A run that outlives its lock has failed, whatever its handler says. */
  async run(handler: Handler, taken: TakenKey, lock: KeyLock): Promise<RunOutcome> {
    const { key, tenant, failures, recovered, versions, waitedMs, previous } = taken;
    const { clock } = this.telemetry;
    using _measured = this.metrics.started(waitedMs);
    const startedAt = clock.now();
    const recorder = new RunRecorder();
    const ended = new AbortController();
    const onLockLost = () => ended.abort(lock.signal.reason);
    const assertHeld = () => {
      ended.signal.throwIfAborted();
      lock.assertHeld();
    };
    let wrote: Writes | undefined;
    const passOn = (writes: Writes) => {
      wrote = mergeWrites(wrote, writes);
      lock.wrote?.(writes);
    };
    let end: RunEnd;
    lock.signal.addEventListener('abort', onLockLost);
    try {
      assertHeld();
      const result = await handler({
        key,
        tenant,
        failures,
        recovered,
        versions,
        waitedMs,
        causes: taken.causes?.map(unpackCause) ?? [],
        previous: previous === undefined ? undefined : decodeRecord(previous),
        signal: ended.signal,
        assertHeld,
        unversioned: taken.unversioned ?? [],
        wrote: (written) => passOn({ versions: written }),
        wroteUnversioned: (stream) => passOn({ unversioned: [stream] }),
        recordWrite: recorder.recordWrite,
        note: recorder.note,
      });
      assertHeld();
      end = endOf(result);
    } catch (error) {
      end = this.#failed(taken, error);
    } finally {
      lock.signal.removeEventListener('abort', onLockLost);
      ended.abort(runEnded);
    }
    const { result, reason, error, terminal, requeueAfterMs } = end;
    const [{ replica }, durationMs] = [this, clock.now() - startedAt];
    const record = recorder.encode(taken, { result, reason, requeueAfterMs, replica, durationMs });
    return { result, error, terminal, requeueAfterMs, wrote, record };
  }

  [Symbol.dispose](): void {
    this.metrics[Symbol.dispose]();
  }

  #failed({ key, failures }: TakenKey, err: unknown): RunEnd {
    const requeueAfterMs = backoffMs(failures + 1, this.#backoff);
    this.telemetry.log.debug({ key, err, requeueAfterMs }, 'a run failed');
    this.metrics.retried();
    const { message, reason } = describe(err);
    const result = reason?.split(' ')[0] === 'TimeoutError' ? 'timed-out' : 'failed';
    return { result, reason, error: message, requeueAfterMs };
  }
}

function endOf(result: RunResult | undefined): RunEnd {
  const requeueAfterMs = requeueDelay(result);
  if (result?.terminal) {
    const { message, reason } = describe(result.terminal);
    return { result: 'terminal', reason, terminal: message, requeueAfterMs };
  }
  const reason = result?.skipped;
  return { result: reason === undefined ? 'succeeded' : 'skipped', reason, requeueAfterMs };
}

function requeueDelay(result: RunResult | undefined): number | undefined {
  const ms = result?.requeueAfterMs;
  if (ms === undefined) return undefined;
  if (Number.isNaN(ms)) throw new Error('the handler returned a requeueAfterMs that is NaN');
  return toDelay(ms) ?? 0;
}

function describe(error: unknown): { message: string; reason?: string } {
  try {
    return { message: messageOf(error).slice(0, longestError), reason: reasonOf(error) };
  } catch {
    return { message: 'the handler threw a value that has no text' };
  }
}
