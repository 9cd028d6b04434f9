import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { ProbeContext } from 'coppice/sources';
import type { ProbeCredentials } from './credentials.ts';
import type { PodEndpoint } from './endpoints.ts';

const maxReplyBytes = 256 * 1024;

/** How many of a Service's Pods one probe tries, if they refuse the connection. */
const maxAttempts = 3;

/** Whether `error` shows that this process, and not the target, is short of something. */
export function isLocalShortage(error: unknown): boolean {
  const code = error instanceof Error && 'code' in error ? String(error.code) : '';
  return ['EMFILE', 'ENFILE', 'EADDRNOTAVAIL', 'ENOBUFS', 'ENOMEM'].includes(code);
}

/**
 * Connects to the first endpoint that accepts. All but the last get a part of the time-out. The
 * socket is destroyed when `signal` aborts.
 */
export async function dial(
  endpoints: readonly PodEndpoint[],
  { signal, timeoutMs }: ProbeContext,
): Promise<Socket> {
  const attempts = endpoints.slice(0, maxAttempts);
  let failure: unknown;
  for (const endpoint of attempts) {
    signal.throwIfAborted();
    const socket = connect({ ...endpoint, signal });
    if (endpoint !== attempts.at(-1)) {
      const giveUp = () => socket.destroy(new Error(`connect to ${endpoint.host} timed out`));
      socket.setTimeout(timeoutMs / (maxAttempts + 1), giveUp);
    }
    try {
      await once(socket, 'connect');
      // This handler only prevents a crash: the socket's reader gets the error too.
      return socket.setTimeout(0).on('error', () => undefined);
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

export interface HttpGetOptions extends ProbeCredentials {
  path: string;
  /** The name that the server is asked for, and that its certificate must have. */
  serverName: string;
  port: number;
  secure: boolean;
  /** Whether the body is read. */
  wantsBody: boolean;
  /** Called with the size of each chunk of the body. It throws to stop the read. */
  onRead: (bytes: number) => void;
}

/** Sends one GET on `socket`. It resolves no name and follows no redirect, so it goes nowhere else. */
export async function get(socket: Socket, options: HttpGetOptions): Promise<string> {
  const { path, serverName: servername, port, secure, secureContext, authorization } = options;
  const stream = secure ? connectTls({ socket, servername, secureContext }) : socket;
  const headers = {
    host: `${servername}:${port}`,
    accept: 'application/json, */*;q=0.5',
    'user-agent': 'coppice-health-observer',
    connection: 'close',
    ...(authorization && { authorization }),
  };
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ path, headers, createConnection: () => stream }, resolve)
        .on('error', reject)
        .on('close', () => reject(new Error('the connection closed with no HTTP answer')))
        .end();
    });
    response.on('error', () => undefined); // An unread body is cut off below.
    const { statusCode = 0 } = response;
    if (statusCode < 200 || statusCode > 299) {
      const isRedirect = statusCode >= 300 && statusCode < 400;
      throw new Error(`HTTP ${statusCode}${isRedirect ? '; redirects are not followed' : ''}`);
    }
    return options.wantsBody ? await readBody(response, options) : '';
  } finally {
    stream.destroy();
  }
}

async function readBody(
  response: AsyncIterable<Buffer>,
  { onRead }: HttpGetOptions,
): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    onRead(chunk.length);
    size += chunk.length;
    if (size > maxReplyBytes) throw new Error(`the answer is over ${maxReplyBytes / 1024} KiB`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
