import type { Clock } from '#base';
import { LRUCache } from 'lru-cache';
import { policy, type StoreLimits } from '../policy.ts';
import type { KeyReport } from '../report.ts';
import { decodeRecord } from '../run-record.ts';
import type { RunOutcome } from '../runner.ts';

type Stamped<T> = T & { at: number };

/** How each key's runs ended: the counterpart of `lua/run-history.ts`. */
export class RunHistory {
  readonly #runs: LRUCache<string, { tenant: string; records: Stamped<{ line: string }>[] }>;
  readonly #terminal: LRUCache<string, Stamped<{ tenant: string; error: string }>>;
  readonly #clock: Clock;
  #mostKeys = 0;

  constructor(clock: Clock) {
    this.#runs = store(policy.stores.history, clock);
    this.#terminal = store(policy.stores.terminal, clock);
    this.#clock = clock;
  }

  /** The most keys that have had a history at once. */
  get mostKeys(): number {
    return this.#mostKeys;
  }

  terminalKeys(): { key: string; tenant: string; at: number }[] {
    return Array.from(this.#terminal.entries(), ([key, { tenant, at }]) => ({ key, tenant, at }));
  }

  recordRun(key: string, tenant: string, outcome: RunOutcome): void {
    const { record, terminal, result, requeueAfterMs } = outcome;
    const at = this.#clock.now();
    const records = [{ at, line: record }];
    let bytes = record.length;
    for (const older of this.#recordsOf(key).slice(0, policy.runsKept - 1)) {
      if (bytes + older.line.length > policy.runBytesKept) break;
      bytes += older.line.length;
      records.push(older);
    }
    this.#runs.set(key, { tenant, records }, { size: sizeOf(key, bytes) });
    this.#mostKeys = Math.max(this.#mostKeys, this.#runs.size);
    if (terminal !== undefined) {
      this.#terminal.set(
        key,
        { at, tenant, error: terminal },
        { size: sizeOf(key, terminal.length) },
      );
    } else if (result !== 'skipped' || requeueAfterMs === undefined) {
      this.#terminal.delete(key);
    }
  }

  /** The record of the key's last run. */
  previous(key: string): string | undefined {
    return this.#runs.peek(key)?.records[0]?.line;
  }

  report(key: string): Pick<KeyReport, 'tenant' | 'terminal' | 'runs'> {
    const terminal = this.#terminal.peek(key);
    return {
      tenant: this.#runs.peek(key)?.tenant,
      terminal: terminal && { agoMs: this.#clock.now() - terminal.at, error: terminal.error },
      runs: this.#recordsOf(key).flatMap(({ line }) => decodeRecord(line) ?? []),
    };
  }

  #recordsOf(key: string) {
    const oldest = this.#clock.now() - policy.stores.history.keptMs;
    return this.#runs.peek(key)?.records.filter(({ at }) => at > oldest) ?? [];
  }
}

const sizeOf = (key: string, bytes: number) => policy.storeOverhead + 2 * key.length + bytes;

function store<T extends object>({ keptMs, bytes }: StoreLimits, clock: Clock) {
  // To lru-cache, an entry that was set at time 0 never expires.
  const perf = { now: () => clock.now() + 1 };
  return new LRUCache<string, T>({ ttl: keptMs, ttlResolution: 0, maxSize: bytes, perf });
}
