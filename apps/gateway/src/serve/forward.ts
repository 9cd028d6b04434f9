import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { readBytes } from '#base';
import { messageOf, type ForwardResponse } from 'coppice/kube';
import { Refusal } from '../plan/refusal.ts';
import type { Target } from '../plan/target.ts';
import { writtenVersion } from '../plan/written-version.ts';
import type { Call } from './call.ts';
import type { Services } from './services.ts';

/** Headers that belong to one connection, or that are set again for the next. */
const notForwarded =
  /^(:.*|authorization|connection|content-length|expect|host|http2-settings|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/;
const writeMethods = new Set(['POST', 'PUT', 'PATCH', 'DELETE']);
/** These lead into a pod, a service or a node, and store nothing. */
const connections = new Set(['attach', 'exec', 'portforward', 'proxy']);

/** Passes a request to the API server with the operator's credentials, and its answer back. */
export async function forward(
  services: Services,
  call: Call,
  target: Target | undefined,
): Promise<void> {
  const { limits, membership, views } = services;
  call.route = 'forward';
  const body = await call.readBody(limits.requestBytes);
  const isWrite =
    target && writeMethods.has(call.method) && !connections.has(target.subresource ?? '');
  if (isWrite) membership.assertWritable(target);
  const namespace = isWrite && !call.parameters.has('dryRun') ? target.namespace : undefined;
  const watching = target && namespace ? views.of(target) : [];
  if (!namespace || watching.length === 0) {
    relay(call, await sendUpstream(services, call, { body }));
    return;
  }

  const ends = watching.map((view) => view.beginWrite(namespace));
  const isRefused = (status: number) => status >= 400 && status < 500;
  let outcome = {};
  try {
    if (call.method === 'DELETE') {
      // Its answer has a version from before, and for a collection can be of any size.
      const answer = await sendUpstream(services, call, { body });
      outcome = { refused: isRefused(answer.status) };
      relay(call, answer);
      return;
    }
    // Views need the version that the write gets, so the answer is read here.
    const answer = await readWhole(
      await sendUpstream(services, call, { body, accept: call.accept }),
    );
    const { status, headers } = answer;
    const version =
      status < 300 ? writtenVersion(headers['content-type'] ?? '', answer.body) : undefined;
    outcome = { refused: isRefused(status), version };
    call.send(status, answer.body, headers);
  } finally {
    for (const end of ends) end(outcome);
  }
}

/**
 * With `accept`, the answer is in that form and not compressed, so that it can be read here. Rejects
 * with a `Refusal` if the caller and the kubeconfig both impersonate someone.
 */
export async function sendUpstream(
  { client }: Services,
  call: Call,
  { body, accept }: { body: Buffer | undefined; accept?: string },
): Promise<ForwardResponse> {
  const { method, url: path, signal, rawHeaders } = call;
  const headers: Record<string, string | string[]> = {};
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const [name, value] = [rawHeaders[index]?.toLowerCase() ?? '', rawHeaders[index + 1] ?? ''];
    if (notForwarded.test(name)) continue;
    headers[name] = Object.hasOwn(headers, name) ? [headers[name] ?? [], value].flat() : value;
  }
  if (call.socket) Object.assign(headers, { connection: 'Upgrade', upgrade: call.headers.upgrade });
  if (body) headers['content-length'] = String(body.length);
  if (accept !== undefined) {
    delete headers['accept-encoding'];
    if (accept) headers.accept = accept;
  }
  // A read of one object, such as a Lease, should not wait behind lists and logs.
  const bulk =
    method === 'GET' && ['watch', 'limit', 'follow'].some((it) => call.parameters.has(it));
  return client.forward({ method, path, headers, body, bulk, signal }).catch((error: unknown) => {
    throw error instanceof TypeError ? new Refusal('invalid', messageOf(error)) : error;
  });
}

export interface WholeResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export async function readWhole({
  status,
  headers,
  body,
}: ForwardResponse): Promise<WholeResponse> {
  const { bytes } = await readBytes(body, Infinity);
  return { status, headers: endToEnd(headers), body: bytes };
}

function relay(call: Call, { status, headers, body }: ForwardResponse): void {
  if (status === 101 && call.socket && body instanceof Duplex) {
    switchProtocols(call, call.socket, headers, body);
    return;
  }
  call.start(status, endToEnd(headers));
  // The client must not take an answer that was cut short for a whole one.
  body.once('close', () => {
    if (!body.readableEnded) call.response.destroy(new Error('the answer is incomplete'));
  });
  body.pipe(call.response);
}

function switchProtocols(
  call: Call,
  socket: Socket,
  headers: IncomingHttpHeaders,
  upstream: Duplex,
): void {
  call.start(101, headers);
  upstream.once('close', () => socket.destroySoon());
  socket.pipe(upstream).pipe(socket);
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const kept: IncomingHttpHeaders = {};
  for (const name in headers) if (!notForwarded.test(name)) kept[name] = headers[name];
  return kept;
}
