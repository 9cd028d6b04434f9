import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import type { Writable } from 'node:stream';
import { readBytes } from '#base';
import { Refusal } from '../plan/refusal.ts';
import type { Exchange } from './exchange.ts';

/** One request of a client's, and the means to answer it. */
export class Call {
  readonly headers: IncomingHttpHeaders;
  readonly rawHeaders: readonly string[];
  readonly response: Writable;
  /** The connection, if the client asks to switch protocols. */
  readonly socket: Socket | undefined;
  readonly method: string;
  /** The path with its query, as it came. */
  readonly url: string;
  readonly path: string;
  readonly parameters: URLSearchParams;
  /** Aborts once the answer is complete, or the client has gone. */
  readonly signal: AbortSignal;
  /** How it is being answered, for metrics. */
  route: 'list' | 'watch' | 'forward' | 'none' = 'none';
  /** Set once the headers have been sent. */
  status: number | undefined;
  /** Is told the status. */
  onStart: ((status: number) => void) | undefined;
  readonly #exchange: Exchange;

  constructor(exchange: Exchange) {
    const { response } = exchange;
    this.#exchange = exchange;
    this.headers = exchange.headers;
    this.rawHeaders = exchange.rawHeaders;
    this.response = response;
    this.socket = exchange.socket;
    this.method = exchange.method;
    this.url = exchange.url;
    this.path = this.url.replace(/\?.*/s, '');
    this.parameters = new URLSearchParams(this.url.slice(this.path.length));
    const closed = new AbortController();
    this.signal = closed.signal;
    response.on('error', () => response.destroy()).once('close', () => closed.abort('closed'));
  }

  get accept(): string {
    return this.headers.accept ?? '';
  }

  /** Whether the caller asks to act as another user, to whom the views say nothing. */
  get impersonates(): boolean {
    return Object.keys(this.headers).some((name) => name.startsWith('impersonate-'));
  }

  /** Rejects with a `Refusal` as soon as the body is known to be over `maxBytes`. */
  async readBody(maxBytes: number): Promise<Buffer | undefined> {
    const { body } = this.#exchange;
    if (!body) return undefined;
    const isTooLarge = Number(this.headers['content-length']) > maxBytes;
    const read = isTooLarge ? undefined : await readBytes(body, maxBytes + 1);
    if (!read?.ended)
      throw new Refusal('too-large', `the request is over the limit of ${maxBytes} bytes`);
    if (this.response.destroyed) throw new Error('the request was cancelled');
    return read.bytes.length > 0 ? read.bytes : undefined;
  }

  /** A client that is still sending might never read the answer. */
  discardBody(): void {
    this.#exchange.body?.resume();
  }

  start(status: number, headers: OutgoingHttpHeaders): void {
    this.status = status;
    this.onStart?.(status);
    this.#exchange.sendHeaders(status, headers);
  }

  /** Answers with JSON, or with other bytes if the headers say so. */
  send(status: number, body: string | Buffer, headers: OutgoingHttpHeaders = {}): void {
    const length = Buffer.byteLength(body);
    this.start(status, {
      'content-type': 'application/json',
      ...headers,
      'content-length': length,
    });
    // The answer to HEAD ends with its headers.
    if (!this.response.writableEnded) this.response.end(body);
  }

  /** Resolves once `text` has been handed to the system, or the client has gone. */
  write(text: string): Promise<void> {
    if (this.signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const done = () => {
        this.response.off('close', done);
        resolve();
      };
      this.response.once('close', done).write(text, done);
    });
  }

  /** Resolves once an HTTP/2 client has read all that was handed to the system. HTTP/1.1 cannot tell. */
  ping(): Promise<void> {
    const { session } = this.#exchange;
    return new Promise((resolve) => {
      if (!session || session.destroyed || !session.ping(() => resolve())) resolve();
    });
  }
}

/** Joins `pieces` into texts of a size that is worth a write. */
export function* inChunks(pieces: Iterable<string>): Generator<string> {
  let chunk = '';
  for (const piece of pieces) {
    chunk += piece;
    if (chunk.length < 65_536) continue;
    yield chunk;
    chunk = '';
  }
  if (chunk) yield chunk;
}
