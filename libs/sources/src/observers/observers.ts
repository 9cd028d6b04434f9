import { isDeepStrictEqual } from 'node:util';
import { parseKey, type KubeObject, type ObjectName } from 'coppice/kube';
import type { Source, SourceContext } from '../source.ts';
import type { ObservedChange } from './ledger.ts';
import type { Observation } from './observation.ts';
import type { ObserversOptions } from './options.ts';
import { Session } from './session.ts';
import type { ObserveSettings } from './settings.ts';

/** Is told that what is known of `key`'s target has changed. */
export type ObservationListener<State> = (
  key: ObjectName,
  previous: Observation<State>,
  current: Observation<State>,
) => void;

/**
 * Turns state outside Kubernetes into reconciles. Each object of one kind can have an observer,
 * which probes once an interval across all replicas and outlives the one that started it. Code
 * cannot pass between replicas, so a probe is data, and the options' `run` carries it out.
 */
export class Observers<T extends KubeObject, Probe, State> {
  readonly #options: ObserversOptions<T, Probe, State>;
  readonly #listeners = new Set<ObservationListener<State>>();
  #concurrency = 64;
  #session: Session<T, Probe, State> | undefined;

  constructor(options: ObserversOptions<T, Probe, State>) {
    this.#options = options;
    this.setConcurrency(options.concurrency ?? this.#concurrency);
  }

  /** Goes in the `sources` of the kind's controller. It runs the probes, and enqueues on change. */
  readonly source: Source = (context) => {
    if (this.#session) throw new Error(`the observers "${this.#options.name}" are already running`);
    const session = new Session(this.#options, context, (change) => this.#tell(change, context));
    this.#session = session;
    session.work(this.#concurrency);
    return {
      [Symbol.dispose]: () => {
        this.#session = undefined;
        session[Symbol.dispose]();
      },
    };
  };

  /**
   * Makes sure that `key` is observed with `probe`, and gives what is known now, without waiting
   * for a probe. Call it from every reconcile. A different probe or settings replace the observer,
   * which keeps its state and probes at once. `probe` is stored in Redis as JSON: put no secret in it.
   */
  async observe(key: T, probe: Probe, settings: ObserveSettings = {}): Promise<Observation<State>> {
    return this.#running().observe(key, probe, settings);
  }

  /** Ends `key`'s observer, if it has one, and forgets its state. Deleting the object does so too. */
  async stop(key: T, { signal }: Pick<ObserveSettings, 'signal'> = {}): Promise<void> {
    await this.#running().stop(key, signal);
  }

  /** Calls `listener`, on every replica, once a new state is stored, whatever `same` says of it. */
  onChange(listener: ObservationListener<State>): Disposable {
    this.#listeners.add(listener);
    return { [Symbol.dispose]: () => this.#listeners.delete(listener) };
  }

  /** Changes how many probes this replica makes at once. Those in flight finish. */
  setConcurrency(concurrency: number): void {
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      throw new RangeError(`the observers' concurrency must be a whole number from 1`);
    }
    if (concurrency !== this.#concurrency) this.#session?.work(concurrency);
    this.#concurrency = concurrency;
  }

  /** Says why this replica cannot take probes, if it cannot. It suits `operator.readyWhen`. */
  readonly problem = (): string | undefined => this.#session?.problem();

  #running(): Session<T, Probe, State> {
    if (this.#session) return this.#session;
    throw new Error(
      `the observers "${this.#options.name}" are not running; put their source in a controller's sources`,
    );
  }

  #tell(change: ObservedChange<State>, context: SourceContext): void {
    const { key, previous, current } = change;
    const { same = haveEqualValues } = this.#options;
    const enqueue: ObservationListener<State> = (_, ...states) => {
      if (!same(...states)) this.#session?.enqueue(change);
    };
    for (const listener of [enqueue, ...this.#listeners]) {
      try {
        listener(parseKey(key), structuredClone(previous), structuredClone(current));
      } catch (err) {
        context.telemetry.log.error({ err, key }, "an observer's listener or comparison threw");
      }
    }
  }
}

function haveEqualValues(a: Observation<unknown>, b: Observation<unknown>): boolean {
  return isDeepStrictEqual(a.value, b.value);
}
