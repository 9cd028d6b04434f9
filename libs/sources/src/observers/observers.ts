import { isDeepStrictEqual } from 'node:util';
import { Listeners } from '#base';
import { parseKey, type KubeObject, type ObjectName } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import type { Source } from '../source.ts';
import type { ObservedChange } from './store.ts';
import type { Observation } from './observation.ts';
import type { ObserversOptions } from './options.ts';
import { RunningObservers } from './running.ts';
import type { ObserveSettings } from './settings.ts';

/** Called when the observation of the object `key` changes. It gets its own copies of both. */
export type ObservationListener<State> = (
  key: ObjectName,
  previous: Observation<State>,
  current: Observation<State>,
) => void;

/**
 * Turns state outside Kubernetes into reconciles. Each object of one kind can have an observer,
 * which probes once an interval across all replicas, and outlives the replica that started it. A
 * probe may run on any replica, so it is plain data, which the options' `run` executes. The
 * constructor throws a `RangeError` unless `concurrency` is a whole number from 1.
 */
export class Observers<T extends KubeObject, Probe, State> {
  readonly #options: ObserversOptions<T, Probe, State>;
  /** The log of the change that is being emitted. It names the object if a listener throws. */
  #log: Logger | undefined;
  readonly #listeners = new Listeners<[ObservedChange<State>]>({
    error: (fields, message) => this.#log?.error(fields, message),
  });
  #concurrency = 64;
  #running: RunningObservers<T, Probe, State> | undefined;

  constructor(options: ObserversOptions<T, Probe, State>) {
    this.#options = options;
    this.setConcurrency(options.concurrency ?? this.#concurrency);
    const { same = haveEqualValues } = options;
    this.#listeners.add((change) => {
      const { previous, current } = change;
      if (!same(structuredClone(previous), structuredClone(current)))
        this.#running?.enqueue(change);
    });
  }

  /**
   * Put this in the `sources` of the kind's controller. It runs the probes, and enqueues an object
   * when its observation changes. It throws if it is started while it is already running.
   */
  readonly source: Source = (context) => {
    if (this.#running) throw new Error(`the observers "${this.#options.name}" are already running`);
    const running = new RunningObservers(this.#options, context, (change) => {
      this.#log = context.telemetry.log.child({ key: change.key });
      this.#listeners.emit(change);
    });
    this.#running = running;
    running.startWorker(this.#concurrency);
    return {
      [Symbol.dispose]: () => {
        this.#running = undefined;
        running[Symbol.dispose]();
      },
    };
  };

  /**
   * Makes sure that `object` is observed with `probe`, and returns what is known now, without
   * waiting for a probe. Call it from every reconcile. A different probe or different settings
   * replace the observer, which keeps its state and probes at once. `probe` is stored in Redis as
   * JSON: put no secret in it.
   *
   * It waits while Redis is unreachable. Rejects if `source` is not running, with a `TypeError` if
   * the object has no uid, with a `RangeError` for a setting below 1, and if the signal aborts.
   */
  async observe(
    object: T,
    probe: Probe,
    settings: ObserveSettings = {},
  ): Promise<Observation<State>> {
    return this.#requireRunning().observe(object, probe, settings);
  }

  /**
   * Ends the object's observer, if it has one, and forgets its state. Deleting the object does so
   * too. Rejects if `source` is not running or the signal aborts.
   */
  async stop(object: T, { signal }: Pick<ObserveSettings, 'signal'> = {}): Promise<void> {
    await this.#requireRunning().stop(object, signal);
  }

  /**
   * Calls `listener` on every replica once a new observation is stored, whatever `same` says of it.
   * A listener that throws is logged. Dispose of the result to remove it.
   */
  onChange(listener: ObservationListener<State>): Disposable {
    return this.#listeners.add(({ key, previous, current }) =>
      listener(parseKey(key), structuredClone(previous), structuredClone(current)),
    );
  }

  /**
   * Changes how many probes this replica makes at once. Those in flight finish. Throws a
   * `RangeError` unless it is a whole number from 1.
   */
  setConcurrency(concurrency: number): void {
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      throw new RangeError(`the observers' concurrency must be a whole number from 1`);
    }
    if (concurrency !== this.#concurrency) this.#running?.startWorker(concurrency);
    this.#concurrency = concurrency;
  }

  /** Says why this replica cannot take probes, if it cannot. It suits `operator.readyWhen`. */
  readonly problem = (): string | undefined => this.#running?.problem();

  #requireRunning(): RunningObservers<T, Probe, State> {
    if (this.#running) return this.#running;
    throw new Error(
      `the observers "${this.#options.name}" are not running; put their source in a controller's sources`,
    );
  }
}

function haveEqualValues(a: Observation<unknown>, b: Observation<unknown>): boolean {
  return isDeepStrictEqual(a.value, b.value);
}
