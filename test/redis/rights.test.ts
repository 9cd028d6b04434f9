import { globSync, readFileSync } from 'node:fs';
import { connectRedis, redisAclRules } from 'coppice/redis';
import { createLogger } from 'coppice/telemetry';
import { followTree, publishTree } from 'coppice/tenancy';
import { startValkey, until } from 'coppice/testing';
import { QueueAdmin, redisQueues } from 'coppice/workqueue';
import { expect, test } from 'vitest';
import { packageFile } from '../../apps/cli/src/installation.ts';

const telemetry = { log: createLogger({ level: 'silent' }) };
const users = [
  `user platform on >pw ${redisAclRules().platform}`,
  ...['shop', 'bank'].map(
    (name) => `user coppice-ns-${name} on >pw ${redisAclRules('coppice', name).operator}`,
  ),
].join('\n');

/** One server with the users, behind the URL of the given topology. */
async function startRedis(topology) {
  const stack = new AsyncDisposableStack();
  const cluster =
    topology === 'cluster' ? 'cluster-enabled yes\ncluster-announce-ip 127.0.0.1' : '';
  const server = stack.use(await startValkey({ config: `${users}\n${cluster}` }));
  const root = stack.use(connectRedis(server.url, { telemetry })).client;
  let urlOf = (user) => `redis://${user}:pw@127.0.0.1:${server.port}/2`;
  if (topology === 'cluster') {
    await root.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    await until('the cluster', async () => (await root.cluster('INFO')).includes('state:ok'));
    urlOf = (user) => `redis+cluster://${user}:pw@127.0.0.1:${server.port}`;
  } else if (topology === 'sentinel') {
    const config = `sentinel monitor main 127.0.0.1 ${server.port} 1`;
    const { port } = stack.use(await startValkey({ args: ['--sentinel'], config }));
    urlOf = (user) => `redis+sentinel://${user}:pw@127.0.0.1:${port}/main`;
  }
  const connect = (user) => stack.use(connectRedis(urlOf(user), { telemetry }));
  return { root, connect, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

/** Publishes and follows a tree, and takes a key through a failure, a pause and a retry. */
async function useEverything({ connect }) {
  const [platform, shop] = [connect('platform'), connect('coppice-ns-shop')];
  using stack = new DisposableStack();
  const { signal } = stack.adopt(new AbortController(), (stop) => stop.abort());
  publishTree(platform, { epoch: 1, nodes: [{ name: 'root' }], signal, telemetry });
  const follower = followTree(shop, { signal, telemetry });
  await expect.poll(() => follower.tree?.has('root')).toBe(true);

  await using queues = redisQueues(shop, { telemetry });
  const queue = queues.queue('orders', { backoff: { baseMs: 600_000, maxMs: 600_000 } });
  let runs = 0;
  const failOnce = async () => (++runs === 1 ? Promise.reject(new Error('first')) : undefined);
  await using _worker = queue.work(failOnce, { concurrency: 1 });
  queue.add('one');
  const admin = new QueueAdmin(platform);
  await expect.poll(() => admin.failing('orders')).toMatchObject([{ key: 'one' }]);
  await admin.pause('orders');
  await admin.retry('orders');
  await admin.resume('orders');
  await expect.poll(() => runs).toBe(2);
}

test.each(['standalone', 'sentinel', 'cluster'])('%s refuses Coppice nothing', async (topology) => {
  await using redis = await startRedis(topology);
  await useEverything(redis);
  expect(await redis.root.acl('LOG')).toEqual([]);
});

test("one namespace's script cannot break the others' by changing Lua's JSON settings", async () => {
  await using redis = await startRedis('standalone');
  const script = 'cjson.decode_max_depth(1) cjson.encode_max_depth(1)';
  await redis.connect('coppice-ns-bank').client.eval(script, 0);
  await useEverything(redis);
});

// A run seldom takes every branch of a script, so this reads the source.
test('the rules allow exactly the commands that the code has', async () => {
  const read = (...patterns) =>
    globSync(patterns, { cwd: packageFile(), exclude: ['**/*.{test,fixture}.ts'] })
      .map((file) => readFileSync(packageFile(file), 'utf8'))
      .join('\n');
  const own = read('libs/{redis/src,workqueue/src/redis,tenancy/src/feed}/**/*.ts');
  const bullmq = read(
    'node_modules/bullmq/dist/esm/scripts/{extendLocks,moveStalledJobsToWait}-*.js',
  );
  const namesIn = (text, pattern) => [...text.matchAll(pattern)].map(([, it]) => it.toLowerCase());

  await using valkey = await startValkey();
  await using redis = connectRedis(valkey.url, { telemetry });
  const known = new Set((await redis.client.call('COMMAND', 'LIST')) as string[]);
  const used = [
    ...namesIn(own + bullmq, /['"]([A-Z]+)['"]/g),
    ...namesIn(own, /(?:\b(?:client|node)|[a-z]Client)\s*\.(\w+)\(/g),
  ].filter((name) => known.has(name) && name !== 'readonly'); // READONLY is also an error's code.
  const sentByIoredis = ['select', 'asking', 'client|setname', 'cluster|info', 'cluster|slots'];
  const allowed = namesIn(redisAclRules().platform, / \+(\S+)/g);
  expect(allowed.sort()).toEqual([...new Set([...used, ...sentByIoredis])].sort());
});
