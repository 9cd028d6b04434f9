import http from 'node:http';
import type { Duplex } from 'node:stream';
import type { Credential } from './identity.ts';
import { dial, type Route } from './dial.ts';
import type { Incoming, Slot } from './exchange.ts';

/** HTTP/1.1 with keep-alive, for a server or proxy that has nothing better. A watch holds a socket. */
export class Http1Agent extends http.Agent {
  readonly credential: Credential;
  readonly #route: Route;

  constructor(route: Route, credential: Credential) {
    super({ keepAlive: true, maxFreeSockets: 16 });
    this.#route = route;
    this.credential = credential;
  }

  override createConnection(
    _options: unknown,
    done: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    dial(this.#route, this.credential.tls, ['http/1.1']).then(
      (socket) => done(null, socket),
      done as (error: unknown) => void,
    );
  }

  /** An idle socket cannot be probed, so it is not kept for long. */
  override keepSocketAlive(socket: Duplex & { setTimeout(ms: number): unknown }): boolean {
    super.keepSocketAlive(socket);
    socket.setTimeout(5_000);
    return true;
  }

  reserve(): Slot {
    return {
      release: () => undefined,
      send: ({ method, path, headers, body }) => {
        const host = this.#route.server.host;
        const request = http.request({ agent: this, method, path, headers: { host, ...headers } });
        let answer: http.IncomingMessage | undefined;
        const response = new Promise<Incoming>((resolve, reject) => {
          request.on('error', reject).on('response', (message) => {
            answer = message.on('error', reject);
            resolve({ status: message.statusCode ?? 0, headers: message.headers, body: message });
          });
        });
        request.end(body);
        return { response, cancel: (error) => (answer ?? request).destroy(error) };
      },
    };
  }
}
