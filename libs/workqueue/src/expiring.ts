import type { Clock } from '#base';

/** A map whose entries last for a fixed time after they were last set. It keeps no timer. */
export class Expiring<T> {
  readonly #entries = new Map<string, { value: T; until: number }>();
  readonly #lifeMs: number;
  readonly #clock: Clock;
  #sweepAt = 0;

  constructor(lifeMs: number, clock: Clock) {
    this.#lifeMs = lifeMs;
    this.#clock = clock;
  }

  get(key: string): T | undefined {
    const entry = this.#entries.get(key);
    return entry && entry.until > this.#clock.now() ? entry.value : undefined;
  }

  set(key: string, value: T): void {
    const now = this.#clock.now();
    this.#entries.set(key, { value, until: now + this.#lifeMs });
    if (now < this.#sweepAt) return;
    this.#sweepAt = now + this.#lifeMs;
    for (const [known, { until }] of this.#entries) if (until <= now) this.#entries.delete(known);
  }

  *entries(): Generator<[string, T]> {
    const now = this.#clock.now();
    for (const [key, { value, until }] of this.#entries) if (until > now) yield [key, value];
  }
}
