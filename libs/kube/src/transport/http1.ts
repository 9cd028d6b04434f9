import http from 'node:http';
import type { Duplex, Readable } from 'node:stream';
import type { Credential } from './credential-reader.ts';
import { dial, type ServerAddress } from './dial.ts';
import type { HttpResponse, StreamSlot } from './exchange.ts';

/**
 * HTTP/1.1 with keep-alive, for a server or proxy without HTTP/2. Each watch needs its own socket.
 */
export class Http1Agent extends http.Agent {
  readonly credential: Credential;
  readonly #address: ServerAddress;

  constructor(address: ServerAddress, credential: Credential) {
    super({ keepAlive: true, maxFreeSockets: 16 });
    this.#address = address;
    this.credential = credential;
  }

  override createConnection(
    _options: unknown,
    done: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    dial(this.#address, this.credential.tls, ['http/1.1']).then(
      (socket) => done(null, socket),
      done as (error: unknown) => void,
    );
  }

  /** HTTP/1.1 has no PING with which to detect a dead socket, so idle ones are closed after 5 s. */
  override keepSocketAlive(socket: Duplex & { setTimeout(ms: number): unknown }): boolean {
    super.keepSocketAlive(socket);
    socket.setTimeout(5_000);
    return true;
  }

  reserve(): StreamSlot {
    return {
      release: () => undefined,
      send: ({ method, path, headers, body }) => {
        const host = this.#address.server.host;
        // Node states no length for a DELETE, and the server would then ignore its options.
        const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
        const request = http.request({
          agent: this,
          method,
          path,
          headers: { host, ...headers, ...length },
          maxHeaderSize: 2 ** 20, // An answer can carry thousands of warnings.
        });
        request.maxHeadersCount = 0;
        let answer: Readable | undefined;
        const response = new Promise<HttpResponse>((resolve, reject) => {
          request.on('error', reject).on('response', (message) => {
            answer = message.on('error', reject);
            resolve({ status: message.statusCode ?? 0, headers: message.headers, body: message });
          });
          request.on('upgrade', ({ headers }, socket, head) => {
            answer = socket.on('error', reject);
            socket.unshift(head);
            resolve({ status: 101, headers, body: socket });
          });
        });
        request.end(body);
        return { response, cancel: (error) => (answer ?? request).destroy(error) };
      },
    };
  }
}
