import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Http2ServerRequest } from 'node:http2';
import type { Socket } from 'node:net';
import type { Writable } from 'node:stream';
import { Refusal } from '../plan/refusal.ts';

/** What HTTP/1.1's and HTTP/2's responses have in common. */
interface Response extends Writable {
  writeHead(status: number, headers: OutgoingHttpHeaders): unknown;
  /** HTTP/2 sends them at once. */
  flushHeaders?(): void;
}

/** One request of a client's, and the means to answer it. */
export class Call {
  readonly request: IncomingMessage | Http2ServerRequest;
  readonly response: Response;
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

  constructor(request: Call['request'], response: Response, socket?: Socket) {
    this.request = request;
    this.response = response;
    this.socket = socket;
    this.method = request.method ?? 'GET';
    this.url = request.url ?? '';
    this.path = this.url.replace(/\?.*/s, '');
    this.parameters = new URLSearchParams(this.url.slice(this.path.length));
    const closed = new AbortController();
    this.signal = closed.signal;
    response.on('error', () => response.destroy()).once('close', () => closed.abort('closed'));
  }

  get accept(): string {
    return this.request.headers.accept ?? '';
  }

  /** Whether the caller asks to act as another user, to whom the views say nothing. */
  get impersonates(): boolean {
    return Object.keys(this.request.headers).some((name) => name.startsWith('impersonate-'));
  }

  /** Rejects with a `Refusal` as soon as the body is known to be over `maxBytes`. */
  async readBody(maxBytes: number): Promise<Buffer | undefined> {
    const tooLarge = () =>
      new Refusal('too-large', `the request is over the limit of ${maxBytes} bytes`);
    if (this.socket) return undefined;
    if (Number(this.request.headers['content-length']) > maxBytes) throw tooLarge();
    const chunks: Buffer[] = [];
    let length = 0;
    for await (const chunk of this.request.iterator({
      destroyOnReturn: false,
    }) as AsyncIterable<Buffer>) {
      if ((length += chunk.length) > maxBytes) throw tooLarge();
      chunks.push(chunk);
    }
    // HTTP/2 ends the body of a request that was cancelled halfway as it does any other.
    this.signal.throwIfAborted();
    return length > 0 ? Buffer.concat(chunks) : undefined;
  }

  start(status: number, headers: OutgoingHttpHeaders): void {
    this.status = status;
    this.onStart?.(status);
    this.response.writeHead(status, headers);
  }

  /** Answers with JSON, or with other bytes if the headers say so. */
  send(status: number, body: string | Buffer, headers: OutgoingHttpHeaders = {}): void {
    const length = Buffer.byteLength(body);
    this.start(status, {
      'content-type': 'application/json',
      ...headers,
      'content-length': length,
    });
    this.response.end(body);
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
    const session = 'stream' in this.request ? this.request.stream.session : undefined;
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
