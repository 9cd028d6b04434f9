import { backoffMs } from '#base';
import { messageOf } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { Handler, QueueOptions, RunResult, Versions } from './contract.ts';
import { toDelay, withDefaults } from './input.ts';
import { QueueMetrics } from './metrics.ts';
import { mergeWrites, type Writes } from './versions.ts';

/** A key as a back end hands it out. */
export interface Turn {
  key: string;
  tenant: string;
  failures: number;
  recovered: boolean;
  versions: Versions;
  /** Absent if there are none. */
  unversioned?: readonly string[];
  waitedMs: number;
}

/** A worker's right to a key, while it lasts. */
export interface Hold {
  readonly signal: AbortSignal;
  assertHeld(): void;
  /** Passes a run's writes on before it ends, in case it never does. */
  wrote?(writes: Writes): void;
}

/** How a run ended. */
export interface Outcome {
  /** Absent after a success. */
  error?: string;
  /** When to run the key again, if at all. */
  againInMs?: number;
  wrote?: Writes;
}

const runEnded = new Error('the run has ended, and with it the hold on its key');
const longestError = 1_000;

/** Runs a queue's handlers, in the same way on either back end. */
export class Runner implements Disposable {
  readonly name: string;
  readonly telemetry: Telemetry;
  readonly metrics: QueueMetrics;
  readonly #options: Required<QueueOptions>;

  constructor(name: string, options: QueueOptions | undefined, telemetry: Telemetry) {
    this.#options = withDefaults(name, options);
    this.name = name;
    this.telemetry = { ...telemetry, log: telemetry.log.child({ queue: name }) };
    this.metrics = new QueueMetrics(name, telemetry);
  }

  /** Never rejects. A run that outlives its hold has failed, whatever its handler says. */
  async run(handler: Handler, { waitedMs, ...turn }: Turn, hold: Hold): Promise<Outcome> {
    using _measured = this.metrics.started(waitedMs);
    const ended = new AbortController();
    const lose = () => ended.abort(hold.signal.reason);
    const assertHeld = () => {
      ended.signal.throwIfAborted();
      hold.assertHeld();
    };
    let wrote: Writes | undefined;
    const record = (writes: Writes) => {
      wrote = mergeWrites(wrote, writes);
      hold.wrote?.(writes);
    };
    hold.signal.addEventListener('abort', lose);
    try {
      assertHeld();
      const result = await handler({
        ...turn,
        signal: ended.signal,
        assertHeld,
        unversioned: turn.unversioned ?? [],
        wrote: (versions) => record({ versions }),
        wroteUnversioned: (stream) => record({ unversioned: [stream] }),
      });
      assertHeld();
      return { againInMs: requeueDelay(result), wrote };
    } catch (err) {
      const againInMs = backoffMs(turn.failures + 1, this.#options.backoff);
      this.telemetry.log.debug({ key: turn.key, err, againInMs }, 'a run failed');
      this.metrics.retried();
      return { error: describe(err), againInMs, wrote };
    } finally {
      hold.signal.removeEventListener('abort', lose);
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
