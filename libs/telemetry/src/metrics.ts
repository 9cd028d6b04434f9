import * as prom from 'prom-client';

export type Labels<L extends string> = Record<L, string>;

export interface MetricSpec<L extends string> {
  name: string;
  help: string;
  /** Keep their values bounded: no object names, and no text that a tenant chooses. */
  labels?: readonly L[];
}

/** A total that only rises. `inc` throws for a negative amount, or a label that was not declared. */
export interface Counter<L extends string> {
  inc(labels: Labels<L>, by?: number): void;
}

/** Counts values into buckets. `observe` throws for a label that was not declared. */
export interface Histogram<L extends string> {
  observe(labels: Labels<L>, value: number): void;
}

/** Reports a gauge's present values through `set`. Values for equal labels are added up. */
export type GaugeReader<L extends string> = (
  set: (labels: Labels<L>, value: number) => void,
) => void | Promise<void>;

/** A Prometheus registry. Asking twice for one name gives the same metric. */
export class Metrics {
  readonly #registry = new prom.Registry();
  readonly #readers = new Map<string, Set<GaugeReader<string>>>();
  readonly contentType: string = this.#registry.contentType;
  #wantsProcessMetrics: boolean;

  /**
   * With `process: true`, the registry also has Node's CPU, memory and event-loop metrics. Unless it
   * is `false`, an operator that is given the registry adds them.
   */
  constructor(options: { process?: boolean } = {}) {
    this.#wantsProcessMetrics = options.process !== false;
    if (options.process) this.addProcessMetrics();
  }

  /** @internal */
  addProcessMetrics(): void {
    if (this.#wantsProcessMetrics) prom.collectDefaultMetrics({ register: this.#registry });
    this.#wantsProcessMetrics = false;
  }

  /** Throws if the name is invalid, or belongs to a metric of another type. So do the others. */
  counter<const L extends string = never>(spec: MetricSpec<L>): Counter<L> {
    const known = this.#registry.getSingleMetric(spec.name);
    return known instanceof prom.Counter ? known : new prom.Counter(this.#configure(spec));
  }

  /** `buckets` are upper bounds, in rising order. Those of the first call for a name stay. */
  histogram<const L extends string = never>(
    spec: MetricSpec<L> & { buckets: readonly number[] },
  ): Histogram<L> {
    const known = this.#registry.getSingleMetric(spec.name);
    if (known instanceof prom.Histogram) return known;
    return new prom.Histogram({ ...this.#configure(spec), buckets: [...spec.buckets] });
  }

  /**
   * A gauge that is read at each scrape, so a series ends when `read` stops reporting it. Several
   * readers can share a name; one that throws loses only its own series. Dispose to remove `read`.
   */
  gauge<const L extends string = never>(spec: MetricSpec<L>, read: GaugeReader<L>): Disposable {
    const readers = this.#readers.get(spec.name) ?? this.#addGauge(spec);
    readers.add(read);
    return { [Symbol.dispose]: () => readers.delete(read) };
  }

  /** Ends the series of the counter or histogram `name` that has exactly `labels`, if there is one. */
  removeSeries(name: string, labels: Labels<string>): void {
    this.#registry.getSingleMetric(name)?.remove(labels);
  }

  /** Every metric, in Prometheus's text format. */
  text(): Promise<string> {
    return this.#registry.metrics();
  }

  #addGauge(spec: MetricSpec<string>): Set<GaugeReader<string>> {
    const readers = new Set<GaugeReader<string>>();
    const gauge: prom.Gauge = new prom.Gauge({
      ...this.#configure(spec),
      async collect() {
        const samples: [Labels<string>, number][] = [];
        await Promise.allSettled(
          [...readers].map(async (read) => read((...sample) => samples.push(sample))),
        );
        gauge.reset();
        // A gauge with no labels would read 0 after a reset, and unknown is not zero.
        if (!spec.labels?.length) gauge.remove();
        for (const [labels, value] of samples) gauge.inc(labels, value);
      },
    });
    this.#readers.set(spec.name, readers);
    return readers;
  }

  #configure<L extends string>({ name, help, labels = [] }: MetricSpec<L>) {
    return { name, help, labelNames: labels, registers: [this.#registry] };
  }
}
