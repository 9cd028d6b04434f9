import { describe, expect, test } from 'vitest';
import { createLogger, Metrics, parseAddress, serveProbes } from './index.ts';

describe('the log', () => {
  test("keeps a user's text on its own line, with control characters escaped", () => {
    const lines = [];
    const key = 'a\n{"level":"error"}\u001b[2J';
    createLogger({ destination: { write: (line) => lines.push(line) } })
      .child({ key })
      .info('hello');
    expect(lines).toHaveLength(1);
    expect(lines[0].trimEnd()).not.toMatch(/\p{Cc}/u);
    expect(JSON.parse(lines[0])).toMatchObject({ level: 'info', key, msg: 'hello' });
  });

  test('names an unknown level', () => {
    expect(() => createLogger({ level: 'loud' })).toThrow(/"loud"; use one of debug/);
  });
});

describe('gauges', () => {
  const spec = { name: 'depth', help: 'Depth.', labels: ['queue'] };

  test('add up their readers, survive one that throws, and end with them', async () => {
    const metrics = new Metrics();
    const first = metrics.gauge(spec, (set) => set({ queue: 'a' }, 2));
    metrics.gauge(spec, async (set) => set({ queue: 'a' }, 3));
    metrics.gauge(spec, () => Promise.reject(new Error('Redis is away')));
    expect(await metrics.text()).toContain('depth{queue="a"} 5');
    first[Symbol.dispose]();
    expect(await metrics.text()).toContain('depth{queue="a"} 3');
  });

  test('are absent, and not zero, while unknown', async () => {
    const metrics = new Metrics();
    metrics.gauge({ name: 'size', help: 'Size.' }, () => undefined);
    expect(await metrics.text()).not.toMatch(/^size /m);
  });

  test('can be infinite', async () => {
    const metrics = new Metrics();
    metrics.gauge({ name: 'size', help: 'Size.' }, (set) => set({}, Infinity));
    expect(await metrics.text()).toContain('size +Inf');
  });
});

test.each([
  [':8080', { port: 8080 }],
  [' 8080 ', { port: 8080 }],
  ['127.0.0.1:0', { host: '127.0.0.1', port: 0 }],
  ['[::1]:9', { host: '::1', port: 9 }],
])('the address %j is read', (text, address) => {
  expect(parseAddress(text, 'ADDRESS')).toEqual(address);
});

test.each(['', 'localhost', ':70000', 'http://a:1'])(
  'the address %j is refused by its setting',
  (text) => {
    expect(() => parseAddress(text, 'ADDRESS')).toThrow(/^ADDRESS is /);
  },
);

test('the probes say what is wrong, and serve the metrics', async () => {
  const metrics = new Metrics();
  metrics.counter({ name: 'runs_total', help: 'Runs.' }).inc({});
  await using server = await serveProbes({
    address: { host: '127.0.0.1', port: 0 },
    metrics,
    ready: () => 'syncing',
  });
  const get = async (path) => {
    const response = await fetch(`http://127.0.0.1:${server.port}${path}`);
    return [response.status, await response.text()];
  };
  expect(await get('/healthz')).toEqual([200, 'ok\n']);
  expect(await get('/readyz?verbose')).toEqual([503, 'syncing\n']);
  expect(await get('/metrics')).toEqual([200, expect.stringContaining('runs_total 1')]);
  expect((await get('/other'))[0]).toBe(404);
});
