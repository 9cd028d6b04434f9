import { backoffMs } from '#base';
import { messageOf } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { Handler, QueueOptions, RunResult, Versions } from './contract.ts';
import type { QueueId } from './identity.ts';
import { toDelay, withDefaults } from './input.ts';
import { QueueMetrics } from './metrics.ts';
import { mergeWrites, type Writes } from './versions.ts';

/** A key that a back end has handed to a worker. */
export interface TakenKey {
  key: string;
  tenant: string;
  failures: number;
  recovered: boolean;
  versions: Versions;
  /** Absent if there are none. */
  unversioned?: readonly string[];
  waitedMs: number;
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
  /** Absent after a success. */
  error?: string;
  /** When to run the key again, if at all. */
  requeueAfterMs?: number;
  wrote?: Writes;
}

const runEnded = new Error(
  'the run has ended, so its key is no longer locked; is an await missing?',
);
const longestError = 1_000;

/** Runs a queue's handlers, in the same way on either back end. */
export class Runner implements Disposable {
  readonly id: QueueId;
  readonly telemetry: Telemetry;
  readonly metrics: QueueMetrics;
  readonly #options: Required<QueueOptions>;

  /** Throws if an option is invalid. */
  constructor(id: QueueId, options: QueueOptions | undefined, telemetry: Telemetry) {
    this.#options = withDefaults(id.name, options);
    this.id = id;
    this.telemetry = { ...telemetry, log: telemetry.log.child({ queue: id.name }) };
    this.metrics = new QueueMetrics(id, telemetry);
  }

  /** Never rejects. A run that outlives its lock has failed, whatever its handler says. */
  async run(
    handler: Handler,
    { waitedMs, ...taken }: TakenKey,
    lock: KeyLock,
  ): Promise<RunOutcome> {
    using _measured = this.metrics.started(waitedMs);
    const ended = new AbortController();
    const onLockLost = () => ended.abort(lock.signal.reason);
    const assertHeld = () => {
      ended.signal.throwIfAborted();
      lock.assertHeld();
    };
    let wrote: Writes | undefined;
    const record = (writes: Writes) => {
      wrote = mergeWrites(wrote, writes);
      lock.wrote?.(writes);
    };
    lock.signal.addEventListener('abort', onLockLost);
    try {
      assertHeld();
      const result = await handler({
        ...taken,
        signal: ended.signal,
        assertHeld,
        unversioned: taken.unversioned ?? [],
        wrote: (versions) => record({ versions }),
        wroteUnversioned: (stream) => record({ unversioned: [stream] }),
      });
      assertHeld();
      return { requeueAfterMs: requeueDelay(result), wrote };
    } catch (err) {
      const requeueAfterMs = backoffMs(taken.failures + 1, this.#options.backoff);
      this.telemetry.log.debug({ key: taken.key, err, requeueAfterMs }, 'a run failed');
      this.metrics.retried();
      return { error: describe(err), requeueAfterMs, wrote };
    } finally {
      lock.signal.removeEventListener('abort', onLockLost);
      ended.abort(runEnded);
    }
  }

  [Symbol.dispose](): void {
    this.metrics[Symbol.dispose]();
  }
}

function requeueDelay(result: RunResult | undefined): number | undefined {
  const ms = result?.requeueAfterMs;
  if (ms === undefined) return undefined;
  if (Number.isNaN(ms)) throw new Error('the handler returned a requeueAfterMs that is NaN');
  return toDelay(ms) ?? 0;
}

function describe(error: unknown): string {
  try {
    return messageOf(error).slice(0, longestError);
  } catch {
    return 'the handler threw a value that has no text';
  }
}
