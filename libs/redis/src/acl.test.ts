import { createLogger } from 'coppice/telemetry';
import { startValkey, until } from 'coppice/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { connectRedis, redisAclRules } from './index.ts';
import { keyLayout } from './keys.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());

const keys = keyLayout('blue');
// One hash tag, so that a cluster judges each command by its rights and not by its slots.
const own = `${keys.operatorsIn('shop')}{t}`;
const feed = `${keys.feed}{t}`;
const foreign = [
  `${keys.operatorsIn('bank')}{t}`,
  `${keys.operatorsIn('shop-2')}{t}`,
  `${keys.operators}queue:{t}`,
  `${keys.platform}{t}`,
  'green:v1:operators:ns:shop:{t}',
];

/** The last two are Redis 7.0's answers. */
const refusal = /NOPERM|ACL failure|executing the script can't|unknown command 'CLUSTERSCAN'/i;

const reads = (key) => [
  ['GET', key],
  ['EXISTS', own, key],
  ['HGETALL', key],
  ['XREAD', 'STREAMS', key, '0'],
  ['EVAL', `return redis.call('GET', '${key}')`, 1, own],
];
const writes = (key) => [
  ['SET', key, 'x'],
  ['DEL', own, key],
  ['PEXPIRE', key, 1],
  ['BZPOPMIN', own, key, 1],
  ['XTRIM', key, 'MAXLEN', 0],
  ['EVAL', `return redis.call('DEL', '${key}')`, 1, own],
  ['RENAME', own, key],
  ['COPY', own, key, 'REPLACE'],
  ['SORT', own, 'STORE', key],
];
/** Commands that name no key, or reach beyond those that they name. */
const serverWide = [
  ...['SCAN 0', 'KEYS *', 'RANDOMKEY', 'DBSIZE', 'CLUSTERSCAN 0', 'CLUSTER GETKEYSINSLOT 0 9'],
  ...[`SORT ${own} BY *`, `SORT_RO ${own} GET *`, `MOVE ${own} 1`, 'SWAPDB 0 1'],
  ...['FLUSHALL', 'FLUSHDB', 'SCRIPT FLUSH', 'SCRIPT KILL', 'SCRIPT LOAD return', 'FUNCTION FLUSH'],
  ...['CLIENT LIST', 'CLIENT KILL USER bank', 'CLIENT PAUSE 1', 'CLIENT UNBLOCK 1'],
  ...['CLIENT TRACKING on BCAST', 'CLIENT NO-EVICT on', 'MONITOR', 'SLOWLOG GET', 'MEMORY STATS'],
  ...[`PUBLISH ${feed} x`, `SPUBLISH ${own} x`, `SUBSCRIBE ${feed}`, 'PSUBSCRIBE *'],
  ...['PUBSUB CHANNELS', 'CONFIG GET maxmemory', 'CONFIG SET maxmemory 0', 'ACL USERS', 'ACL LOAD'],
].map((command) => command.split(' '));

describe.each(['standalone', 'cluster'])('on a %s server', async (topology) => {
  const { platform: platformRules, operator: shopRules } = redisAclRules('blue', 'shop');
  const { port } = stack.use(
    await startValkey({
      config: [
        `cluster-enabled ${topology === 'cluster' ? 'yes' : 'no'}`,
        `user platform on >pw ${platformRules}`,
        `user shop on >pw ${shopRules}`,
      ].join('\n'),
    }),
  );
  const telemetry = { log: createLogger({ level: 'silent' }) };
  const [admin, platform, shop] = ['', 'platform:pw@', 'shop:pw@'].map((user) =>
    stack.use(connectRedis(`redis://${user}127.0.0.1:${port}`, { telemetry })),
  );
  if (topology === 'cluster') await admin.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  for (const key of [feed, ...foreign]) await until('a write', () => admin.client.set(key, 'v'));

  /** The commands that the server did not refuse for lack of a right. */
  async function accepted({ client }, commands) {
    const replies = await Promise.all(commands.map((it) => client.call(...it).catch(String)));
    return commands.filter((_, index) => !refusal.test(replies[index]));
  }

  test("an operator writes its own namespace's keys, and only reads the feed", async () => {
    expect(await shop.client.set(own, 'v')).toBe('OK');
    expect(await shop.client.get(feed)).toBe('v');
    expect(await accepted(shop, writes(feed))).toEqual([]);
  });

  test.each(foreign)('an operator can neither read nor write %s', async (key) => {
    expect(await accepted(shop, [...reads(key), ...writes(key)])).toEqual([]);
    expect(await admin.client.get(key)).toBe('v');
  });

  test("the platform reaches every namespace's keys, but no other installation's", async () => {
    const commands = [feed, own, ...foreign].map((key) => ['GET', key]);
    expect(await accepted(platform, commands)).toEqual(commands.slice(0, -1));
  });

  test('no user acts on the server, its clients or channels, and no operator lists keys', async () => {
    expect(await accepted(shop, serverWide)).toEqual([]);
    expect(await accepted(platform, serverWide)).toEqual([['SCAN', '0']]);
  });
});

test('another database gives an operator no further key', async () => {
  await using valkey = await startValkey({
    config: `user shop on >pw ${redisAclRules('blue', 'shop').operator}`,
  });
  const telemetry = { log: createLogger({ level: 'silent' }) };
  await using redis = connectRedis(`redis://shop:pw@127.0.0.1:${valkey.port}/3`, { telemetry });
  expect(await redis.client.set(own, 'v')).toBe('OK');
  await expect(redis.client.get(foreign[0])).rejects.toThrow('NOPERM');
});

test("rules that name no namespace reach every operator's keys, but not the platform's", async () => {
  await using valkey = await startValkey({
    config: `user plain on >pw ${redisAclRules('blue').operator}`,
  });
  const telemetry = { log: createLogger({ level: 'silent' }) };
  await using redis = connectRedis(`redis://plain:pw@127.0.0.1:${valkey.port}`, { telemetry });
  expect(await redis.client.set(`${keys.operators}queue:{t}:keys`, 'v')).toBe('OK');
  expect(await redis.client.set(own, 'v')).toBe('OK');
  await expect(redis.client.get(`${keys.platform}{t}`)).rejects.toThrow('NOPERM');
});

test('no rule is made for a pattern in place of a namespace', () => {
  expect(() => redisAclRules('coppice', '*')).toThrow('lower-case letters');
});
