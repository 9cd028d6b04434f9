import type { Histogram, Labels, Telemetry } from 'coppice/telemetry';
import type { QueueId } from './identity.ts';

/** controller-runtime gives the first two the same value, and dashboards use either. */
export const queueLabels = ['name', 'controller', 'operator_namespace'] as const;
type QueueLabel = (typeof queueLabels)[number];

/** A queue with no namespace has no `operator_namespace`, which to Prometheus is an empty one. */
export function labelsOf({ name, namespace }: QueueId): Labels<QueueLabel> {
  const labels = { name, controller: name, ...(namespace && { operator_namespace: namespace }) };
  return labels as Labels<QueueLabel>;
}

const buckets = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 100, 1000];

/** What this process did on one queue. Each figure can be summed over replicas. */
export class QueueMetrics implements Disposable {
  readonly #labels: Labels<QueueLabel>;
  readonly #telemetry: Telemetry;
  readonly #countAdds: (by: number) => void;
  readonly #countRetry: () => void;
  readonly #waits: Histogram<QueueLabel>;
  readonly #runs: Histogram<QueueLabel>;
  readonly #running = new Set<{ since: number }>();
  readonly #gauges = new DisposableStack();

  constructor(id: QueueId, telemetry: Telemetry) {
    const { metrics, clock } = telemetry;
    const labels = queueLabels;
    this.#labels = labelsOf(id);
    this.#telemetry = telemetry;
    this.#countAdds = this.counter(
      'workqueue_adds_total',
      'Keys queued that were not waiting already.',
    );
    this.#countRetry = this.counter('workqueue_retries_total', 'Failed runs, each to be retried.');
    this.#waits = metrics.histogram({
      name: 'workqueue_queue_duration_seconds',
      help: 'How long a key waited before it ran.',
      labels,
      buckets,
    });
    this.#runs = metrics.histogram({
      name: 'workqueue_work_duration_seconds',
      help: 'How long a run took.',
      labels,
      buckets,
    });
    const ages = () => [...this.#running].map(({ since }) => (clock.now() - since) / 1000);
    this.gauge('workqueue_unfinished_work_seconds', 'The summed ages of runs in progress.', () =>
      ages().reduce((sum, age) => sum + age, 0),
    );
    this.gauge(
      'workqueue_longest_running_processor_seconds',
      'The age of the oldest run in progress.',
      () => ages()[0] ?? 0,
    );
  }

  /** Gives a function that raises a counter. Its series starts at zero, so its first rise is seen. */
  counter(name: string, help: string): (by?: number) => void {
    const counter = this.#telemetry.metrics.counter({ name, help, labels: queueLabels });
    counter.inc(this.#labels, 0);
    return (by) => counter.inc(this.#labels, by);
  }

  /** Exports what `read` gives at each scrape, until this is disposed of. */
  gauge(name: string, help: string, read: () => number): void {
    this.#gauges.use(
      this.#telemetry.metrics.gauge({ name, help, labels: queueLabels }, (set) =>
        set(this.#labels, read()),
      ),
    );
  }

  added(count: number): void {
    if (count > 0) this.#countAdds(count);
  }

  retried(): void {
    this.#countRetry();
  }

  /** Records the start of a run. Dispose at its end. */
  started(waitedMs: number): Disposable {
    const { clock } = this.#telemetry;
    const run = { since: clock.now() };
    this.#waits.observe(this.#labels, Math.max(waitedMs, 0) / 1000);
    this.#running.add(run);
    return {
      [Symbol.dispose]: () => {
        this.#running.delete(run);
        this.#runs.observe(this.#labels, (clock.now() - run.since) / 1000);
      },
    };
  }

  [Symbol.dispose](): void {
    this.#gauges.dispose();
  }
}
