import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';

/** One request, as either version of HTTP sends it. */
export interface Outgoing {
  method: string;
  path: string;
  headers: Record<string, string | string[]>;
  body?: string;
}

export interface Incoming {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

/** A request on its way. */
export interface Exchange {
  response: Promise<Incoming>;
  /** Fails the response, or its body, with `error`. With none it just lets go of the request. */
  cancel: (error?: Error) => void;
}

/** A place on a connection, held for one request. Call exactly one of its methods. */
export interface Slot {
  send(request: Outgoing): Exchange;
  release(): void;
}

/**
 * The server did not begin the request, so even a write can be sent again. It does this as it shuts
 * down, and when it has yet to count off a stream that it has just finished.
 */
export class RefusedStream extends Error {}
