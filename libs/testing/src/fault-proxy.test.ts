import { once } from 'node:events';
import { connect } from 'node:net';
import { afterAll, expect, test } from 'vitest';
import { startFaultProxy } from './fault-proxy.ts';
import { startValkey } from './valkey.ts';

const valkey = await startValkey();
afterAll(() => valkey[Symbol.asyncDispose]());

function dial({ port }) {
  const socket = connect(port, '127.0.0.1').setEncoding('utf8');
  const failure = new Promise((resolve) => socket.on('error', (error) => resolve(error.code)));
  const send = (command) => socket.write(`${command}\r\n`);
  async function ask(command) {
    send(command);
    const [reply] = await once(socket, 'data');
    return reply.trim();
  }
  return { socket, failure, send, ask };
}

test('reset cuts open connections and the next ones, and then lets traffic through', async () => {
  await using proxy = await startFaultProxy(valkey);
  const open = dial(proxy);
  expect(await open.ask('PING')).toBe('+PONG');
  proxy.reset(2);
  expect(await open.failure).toBe('ECONNRESET');
  expect(await dial(proxy).failure).toBe('ECONNRESET');
  expect(await dial(proxy).failure).toBe('ECONNRESET');
  expect(await dial(proxy).ask('PING')).toBe('+PONG');
  expect(proxy).toMatchObject({ accepted: 4, connections: 1 });
});

test('a swallowed connection stays open and carries nothing, even after healing', async () => {
  await using proxy = await startFaultProxy(valkey);
  const swallowed = dial(proxy);
  await swallowed.ask('PING');
  proxy.swallow();
  proxy.heal();
  await new Promise((resolve) => swallowed.socket.write('SET swallowed 1\r\n', resolve));
  expect(await dial(proxy).ask('EXISTS swallowed')).toBe(':0');
  expect(swallowed.socket.readyState).toBe('open');
});

test('replies are delayed, and keep their order when the delay is lifted', async () => {
  await using proxy = await startFaultProxy(valkey);
  const [slow, direct] = [dial(proxy), dial(valkey)];
  let replies = '';
  slow.socket.on('data', (text) => (replies += text));
  proxy.delay(300);
  const started = performance.now();
  slow.send('INCR delayed');
  await expect.poll(() => direct.ask('EXISTS delayed')).toBe(':1');
  await direct.ask('PING');
  proxy.heal();
  slow.send('INCR delayed');
  await expect.poll(() => replies).toBe(':1\r\n:2\r\n');
  expect(performance.now() - started).toBeGreaterThan(290);
});

test('Valkey comes back empty on the same port', async () => {
  expect(await dial(valkey).ask('SET kept 1')).toBe('+OK');
  await valkey.stop();
  expect(await dial(valkey).failure).toBe('ECONNREFUSED');
  await valkey.start();
  expect(await dial(valkey).ask('EXISTS kept')).toBe(':0');
});
