import { TLSSocket } from 'node:tls';
import type { Credential } from './credential-reader.ts';
import { dial, type ServerAddress } from './dial.ts';
import type { StreamSlot } from './exchange.ts';
import { Http1Agent } from './http1.ts';
import { Http2Session } from './http2-session.ts';

/** Connections to one server: as few as its stream limit allows, opened one at a time. */
export class ConnectionPool {
  readonly #address: ServerAddress;
  readonly #silenceMs: number;
  readonly #sessions = new Set<Http2Session>();
  readonly #agents: Http1Agent[] = [];
  #opening: Promise<void> | undefined;
  /** The session that was asked for a slot last, and so is the likeliest to have another. */
  #latest: Http2Session | undefined;
  #closed = false;
  /** Whether the server has turned out to have no HTTP/2. */
  http1: boolean;

  constructor(address: ServerAddress, silenceMs: number) {
    this.#address = address;
    this.#silenceMs = silenceMs;
    this.http1 = address.server.protocol === 'http:';
  }

  /** A slot on a connection that is open now, if there is one. */
  reserve(credential: Credential): StreamSlot | undefined {
    if (this.#closed) throw new Error('the client is closed');
    if (this.http1) return this.#agentFor(credential).reserve();
    const again = this.#latest?.certificate === credential.certificate && this.#latest.reserve();
    if (again) return again;
    for (const session of this.#sessions) {
      if (session.certificate !== credential.certificate) session.retire();
      const slot = session.reserve();
      this.#latest = session;
      if (slot) return slot;
    }
    return undefined;
  }

  /** Opens one more connection, or joins the attempt that is under way. */
  grow(credential: Credential): Promise<void> {
    return (this.#opening ??= this.#open(credential).finally(() => (this.#opening = undefined)));
  }

  close(): void {
    this.#closed = true;
    for (const agent of this.#agents) agent.destroy();
    for (const session of this.#sessions) session.destroy(new Error('the client is closed'));
  }

  #agentFor(credential: Credential): Http1Agent {
    const [latest] = this.#agents;
    if (latest?.credential.certificate === credential.certificate) return latest;
    const agent = new Http1Agent(this.#address, credential);
    this.#agents.unshift(agent);
    for (const old of this.#agents.splice(2)) old.destroy();
    return agent;
  }

  async #open(credential: Credential): Promise<void> {
    const socket = await dial(this.#address, credential.tls, ['h2', 'http/1.1']);
    this.http1 = !(socket instanceof TLSSocket && socket.alpnProtocol === 'h2');
    if (this.http1 || this.#closed) {
      socket.destroy();
      return;
    }
    const session = new Http2Session(this.#address.server.origin, socket, credential.certificate);
    this.#sessions.add(session);
    await session.start(this.#silenceMs, () => this.#sessions.delete(session));
  }
}
