import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';

/** One request, as either version of HTTP sends it. */
export interface HttpRequest {
  method: string;
  path: string;
  headers: Record<string, string | string[]>;
  body?: string | Uint8Array;
}

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

/** A request that has been sent, and its pending response. */
export interface Exchange {
  response: Promise<HttpResponse>;
  /** Fails the response, or its body, with `error`. With no error it only closes the request. */
  cancel: (error?: Error) => void;
}

/** Capacity on a connection, reserved for one request. Call exactly one of its methods. */
export interface StreamSlot {
  send(request: HttpRequest): Exchange;
  release(): void;
}

/**
 * HTTP/2's REFUSED_STREAM: the server did not process the request, so even a write can be sent
 * again. A server does this while it shuts down, and when it still counts a stream that has just
 * finished against its limit.
 */
export class RefusedStreamError extends Error {}
