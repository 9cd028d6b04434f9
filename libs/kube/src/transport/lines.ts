import type { Readable } from 'node:stream';
import type { Limit } from './limit.ts';

/** etcd holds no object above a few megabytes, so a line this long is not from an API server. */
const maxLineBytes = 64 * 2 ** 20;

/**
 * The lines of an open watch. Thousands sit idle at once, and a stream's own async iterator would
 * add a third to what each costs. Disposing of it ends the request.
 */
export class Lines implements Disposable {
  readonly #body: Readable;
  readonly #limit: Limit;
  /** The start of a line whose end has yet to come. */
  #partial: Buffer[] = [];
  #partialBytes = 0;
  #wake: (() => void) | undefined;

  constructor(body: Readable, limit: Limit) {
    const wake = () => this.#wake?.();
    this.#body = body.on('readable', wake).on('end', wake).on('close', wake);
    this.#limit = limit;
  }

  /** The whole lines that have come, which may be none, or `undefined` after the last. */
  take(): string[] | undefined {
    const body = this.#body;
    const chunk = body.errored ? null : (body.read() as Buffer | null);
    if (chunk) return this.#split(chunk);
    if (!body.readableEnded && !body.destroyed) return [];
    if (body.readableEnded && this.#partialBytes === 0 && !this.#limit.reached) return undefined;
    throw this.#limit.explain(body.errored ?? 'the connection closed');
  }

  /** Resolves when `take`, having given no lines, is worth calling again. */
  more(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  [Symbol.dispose](): void {
    this.#limit[Symbol.dispose]();
  }

  #split(chunk: Buffer): string[] | undefined {
    const end = chunk.lastIndexOf('\n') + 1;
    const whole = end > 0 ? Buffer.concat([...this.#partial, chunk.subarray(0, end)]) : undefined;
    if (whole) [this.#partial, this.#partialBytes] = [[], 0];
    if (end < chunk.length) this.#partial.push(chunk.subarray(end));
    this.#partialBytes += chunk.length - end;
    if (this.#partialBytes > maxLineBytes) throw this.#limit.explain('an event is over 64 MiB');
    return whole ? whole.toString().split('\n') : this.take();
  }
}
