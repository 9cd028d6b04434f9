import { sleep, type Clock } from '#base';
import { Denial } from 'coppice/controller';

const maxWaiting = 16;
const restMs = 20;
const restMsPerObject = 0.05;
const maxRestMs = 5000;

interface Line {
  length: number;
  /** Resolves once the last review in the line, and the rest after it, are over. */
  free: Promise<void>;
}

/**
 * Runs each caller's reviews one at a time, with a rest after each that grows with its cost. So a
 * caller who floods the webhook delays only their own answers.
 */
export class ReviewPacer {
  readonly #clock: Clock;
  readonly #lines = new Map<string, Line>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /**
   * Settles as `review` does, which reports to `charge` how many objects it handles. Rejects at once
   * with a 429 `Denial` if too many of the caller's reviews are waiting.
   */
  async run<T>(caller: string, review: (charge: (objects: number) => void) => Promise<T>) {
    const line = this.#lines.get(caller) ?? { length: 0, free: Promise.resolve() };
    if (line.length >= maxWaiting) {
      throw new Denial(`${maxWaiting} of your reviews are waiting; ask less often`, { code: 429 });
    }
    this.#lines.set(caller, line);
    line.length++;
    let handled = 0;
    const result = line.free.then(() => review((objects) => (handled += objects)));
    const rest = async () => {
      await sleep(this.#clock, Math.min(restMs + handled * restMsPerObject, maxRestMs));
      if (--line.length === 0) this.#lines.delete(caller);
    };
    line.free = result.then(rest, rest);
    return result;
  }
}
