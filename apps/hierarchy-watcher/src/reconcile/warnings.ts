import type { Runtime } from 'coppice/controller';
import { keyOf } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import type { Warning } from './run.ts';

/** Events expire after an hour, so a warning that still applies is repeated this often. */
export const repeatMs = 30 * 60_000;

const identityOf = ({ object, reason, message }: Warning) =>
  JSON.stringify([object.kind, keyOf(object.metadata), reason, message]);

/** The current warnings of each namespace. Each becomes an Event once, and not at every run. */
export class WarningEvents {
  readonly #runtime: Pick<Runtime, 'events' | 'telemetry'>;
  readonly #current = new Map<string, Map<string, { at: number; collision?: string }>>();

  constructor(runtime: Pick<Runtime, 'events' | 'telemetry'>) {
    this.#runtime = runtime;
  }

  /** Replaces the warnings of `name`. */
  set(name: string, warnings: readonly Warning[]): void {
    const before = this.#current.get(name);
    const now = this.#runtime.telemetry.clock.now();
    const entries = warnings.map((warning) => {
      const { object, reason, message, collision } = warning;
      const key = identityOf(warning);
      const at = before?.get(key)?.at;
      if (at !== undefined && now - at < repeatMs) return [key, { at, collision }] as const;
      // `kubectl hns describe` shows the Events of this component alone.
      const details = { type: 'Warning', reason, message, component: hnc.group } as const;
      this.#runtime.events.record(object, details);
      return [key, { at: now, collision }] as const;
    });
    if (entries.length > 0) this.#current.set(name, new Map(entries));
    else this.#current.delete(name);
  }

  /** When, by the clock, the last Event was recorded for one of the current warnings of `name`. */
  recordedAt(name: string, warning: Warning): number | undefined {
    return this.#current.get(name)?.get(identityOf(warning))?.at;
  }

  clear(): void {
    this.#current.clear();
  }

  /** The resource of each current collision. */
  *collisions(): Iterable<string> {
    for (const warnings of this.#current.values()) {
      for (const { collision } of warnings.values()) if (collision) yield collision;
    }
  }
}
