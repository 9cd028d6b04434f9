import { createHook } from 'node:async_hooks';
import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:net';
import { afterAll, expect, test } from 'vitest';
import { freePort } from '../../port.ts';
import { tempDir } from '../../temp-dir.ts';
import { serveEgress } from './proxy.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());

let accepted = 0;
const port = await freePort();
const echo = stack.use(createServer((client) => (accepted++, client.pipe(client))));
await once(echo.listen(port, '127.0.0.1'), 'listening');

let lookups = 0;
const hook = createHook({
  init: (_, type) => void (/GETADDRINFO|QUERYWRAP/.test(type) && lookups++),
});
hook.enable();
stack.defer(() => void hook.disable());

const socket = `${stack.use(await tempDir()).path}/egress.sock`;
// Each host in this file is a spelling of the listener above, so a broken guard would reach only it.
const [service, brokenService] = ['127.0.1', '0177.0.0.1'];
async function servicePort(host) {
  if (host === brokenService) throw new Error('two\r\nlines');
  return host === service ? port : undefined;
}
stack.use(await serveEgress({ socket, servicePort }));

/** What comes back through the tunnel, or else the proxy's reason. */
async function through(authority) {
  const asked = request({ socketPath: socket, method: 'CONNECT', path: authority }).end();
  const [response, tunnel] = await once(asked, 'connect');
  const reply =
    response.statusCode === 200
      ? (tunnel.write('echo'), String(await once(tunnel, 'data')))
      : response.statusMessage;
  tunnel.destroy();
  return reply;
}

test.each(['127.0.0.1', 'localhost', 'LocalHost', service])(
  '%s is reached, with no name looked up',
  async (host) => {
    expect(await through(`${host}:${port}`)).toBe('echo');
    expect(lookups).toBe(0);
  },
);

test.each(['0.0.0.0', '[::ffff:0.0.0.0]', '127.1', '2130706433', '0x7f.0.0.1'])(
  '%s is neither looked up nor dialled',
  async (host) => {
    const before = accepted;
    expect(await through(`${host}:${port}`)).toContain('dials only loopback and Services');
    expect({ accepted, lookups }).toEqual({ accepted: before, lookups: 0 });
  },
);

test('a failure is reported in one line, and the proxy goes on', async () => {
  expect(await through(`127.0.0.1:${await freePort()}`)).toMatch(/ECONNREFUSED 127.0.0.1:\d+/);
  expect(await through(`${brokenService}:${port}`)).toBe('two??lines');
  expect(await through('127.0.0.1')).toBe('127.0.0.1 is not HOST:PORT');
  expect(await through(`127.0.0.1:${port}`)).toBe('echo');
});
