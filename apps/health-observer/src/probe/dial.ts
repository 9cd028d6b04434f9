import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { Credentials } from './credentials.ts';
import type { Endpoint } from './endpoints.ts';

const maxReplyBytes = 256 * 1024;

/** How many of a Service's Pods one probe tries, if they refuse the connection. */
const maxAttempts = 3;

/** Connects to the first endpoint that accepts. The socket is destroyed when `signal` aborts. */
export async function dial(endpoints: readonly Endpoint[], signal: AbortSignal): Promise<Socket> {
  let failure: unknown;
  for (const endpoint of endpoints.slice(0, maxAttempts)) {
    signal.throwIfAborted();
    const socket = connect({ ...endpoint, signal });
    try {
      await once(socket, 'connect');
      return socket.on('error', () => undefined); // Whoever reads from it is told as well.
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

export interface Get extends Credentials {
  path: string;
  /** The name that the server is asked for, and that its certificate must have. */
  serverName: string;
  port: number;
  secure: boolean;
  /** Whether the body is read. */
  wantsBody: boolean;
}

/** Sends one GET on `socket`. It resolves no name and follows no redirect, so it goes nowhere else. */
export async function get(socket: Socket, options: Get): Promise<string> {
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
    return options.wantsBody ? await readBody(response) : '';
  } finally {
    stream.destroy();
  }
}

async function readBody(response: AsyncIterable<Buffer>): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    size += chunk.length;
    if (size > maxReplyBytes) throw new Error(`the answer is over ${maxReplyBytes / 1024} KiB`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
