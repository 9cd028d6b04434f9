import { Operator } from 'coppice';
import { ConfigMap, KubeClient, Lease } from 'coppice/kube';
import { connectRedis, redisAclRules } from 'coppice/redis';
import { createLogger, Metrics } from 'coppice/telemetry';
import { run, sharedControlPlane, startValkey, until } from 'coppice/testing';
import { describe, test } from 'vitest';

const plane = await sharedControlPlane();
const log = createLogger({ level: 'silent' });
const queue = 'copier.configmap';
const cli = `${import.meta.dirname}/../../apps/cli/src/main.ts`;

/** One install of the operator `copier`: its namespace, its account, and a namespace in scope. */
async function install(objects: number) {
  const [home, scope] = [await plane.createNamespace('home'), await plane.createNamespace('scope')];
  const { token, username } = await plane.serviceAccount(home, 'copier');
  const grant = async (namespace: string, rules: string) => {
    await plane.kubectl(`-n ${namespace} create role copier ${rules}`.split(' '));
    const binding = `-n ${namespace} create rolebinding copier --role=copier --user=${username}`;
    await plane.kubectl(binding.split(' '));
  };
  await grant(home, '--resource=leases --verb=get,create,update');
  await grant(scope, '--resource=configmaps --verb=get,list,watch');
  const kubeconfig = plane.kubeconfigFor({ token, namespace: home });
  await using probe = await KubeClient.connect({ kubeconfig });
  await until('the grants', () => probe.list(ConfigMap, { namespace: scope }));
  for (let n = 0; n < objects; n++) {
    await plane.client.create({ ...ConfigMap, metadata: { namespace: scope, name: `item-${n}` } });
  }
  const reconciled = new Set<string>();
  const start = (url: string) =>
    new Operator({
      name: 'copier',
      scope: [scope],
      env: { KUBECONFIG: kubeconfig, METRICS_ADDRESS: 'off', REDIS_URL: url },
      telemetry: { log, metrics: new Metrics() },
    })
      .controller(ConfigMap, {
        async reconcile({ metadata }) {
          if (metadata.name.startsWith('item-')) reconciled.add(metadata.name);
        },
      })
      .start();
  const user = `coppice-ns-${home}`;
  return {
    home,
    reconciled,
    start,
    aclLine: `user ${user} on >secret ${redisAclRules('coppice', home).operator}`,
    ownUrl: (url: string) => url.replace('://', `://${user}:secret@`),
  };
}

async function startRedis(...installs: { aclLine: string }[]) {
  const users = Object.entries(redisAclRules()).map(
    ([name, it]) => `user ${name} on >secret ${it}`,
  );
  const valkey = await startValkey({
    config: [...users, ...installs.map(({ aclLine }) => aclLine)].join('\n'),
  });
  const platformUrl = valkey.url.replace('://', '://platform:secret@');
  const queues = async (...args: string[]) => {
    const flags = ['--redis-url', platformUrl, '--kubeconfig', plane.kubeconfig, '-o', 'json'];
    const command = ['--conditions=coppice-source', cli, 'queues', ...args, ...flags];
    return JSON.parse(await run(process.execPath, command));
  };
  return { valkey, queues, [Symbol.asyncDispose]: () => valkey[Symbol.asyncDispose]() };
}

describe.concurrent('one operator in two namespaces', () => {
  test.for(['one user', 'users of their own'])(
    'reconciles 200 of 200 objects with %s',
    async (users, { expect }) => {
      const installs = await Promise.all([install(100), install(100)]);
      await using redis = await startRedis(...installs);
      const { url } = redis.valkey;
      const sharedUrl = url.replace('://', '://operator:secret@');
      await using running = new AsyncDisposableStack();
      await Promise.all(
        installs.map(async (it) =>
          running.use(await it.start(users === 'one user' ? sharedUrl : it.ownUrl(url))),
        ),
      );
      await expect
        .poll(() => installs.map(({ reconciled }) => reconciled.size))
        .toEqual([100, 100]);

      const choices = installs.map(({ home }) => `${home}:${queue}`).sort();
      await expect(redis.queues('show', queue)).rejects.toThrow(choices.join(', '));
      const { items } = await redis.queues();
      expect(items.map(({ namespace, name }) => `${namespace}:${name}`)).toEqual(choices);
    },
  );
});

describe.concurrent('a paused queue', () => {
  async function setUp() {
    const stack = new AsyncDisposableStack();
    const it = await install(5);
    const { valkey, queues } = stack.use(await startRedis(it));
    const start = async () => stack.use(await it.start(it.ownUrl(valkey.url)));
    const first = await start();
    await until('the first runs', () => it.reconciled.size === 5);
    it.reconciled.clear();
    const restartRedis = async () => {
      await valkey.stop();
      await valkey.start();
    };
    /** Waits until all five keys are waiting beside a live worker. */
    const backlog = () =>
      until('the backlog', async () => {
        const { paused, depth, workers } = await queues('show', queue);
        return it.reconciled.size > 0 || (paused && depth >= 5 && workers > 0);
      });
    const dispose = () => stack.disposeAsync();
    return {
      ...it,
      valkey,
      queues,
      first,
      start,
      restartRedis,
      backlog,
      [Symbol.asyncDispose]: dispose,
    };
  }

  test('stays so when Redis restarts or is flushed, until it is resumed', async ({ expect }) => {
    await using it = await setUp();
    await it.queues('pause', queue);
    await it.restartRedis();
    await it.backlog();
    await using root = connectRedis(it.valkey.url, { telemetry: { log } });
    await until('a flush', () => root.client.flushall());
    await it.backlog();
    expect(it.reconciled.size).toBe(0);

    await it.queues('resume', queue);
    await expect.poll(() => it.reconciled.size).toBe(5);
    await it.first[Symbol.asyncDispose]();
    it.reconciled.clear();
    await it.restartRedis();
    await it.start();
    await expect.poll(() => it.reconciled.size).toBe(5);
  });

  test('stays so when Redis and every replica restart together', async ({ expect }) => {
    await using it = await setUp();
    await it.queues('pause', queue);
    await it.first[Symbol.asyncDispose]();
    await it.restartRedis();
    await Promise.all([it.start(), it.start()]);
    await it.backlog();
    expect(it.reconciled.size).toBe(0);
  });

  test('can be paused and resumed while its operator is down', async ({ expect }) => {
    await using it = await setUp();
    await it.first[Symbol.asyncDispose]();
    await it.queues('pause', queue);
    await it.restartRedis();
    const second = await it.start();
    await it.backlog();
    expect(it.reconciled.size).toBe(0);

    await second[Symbol.asyncDispose]();
    await it.restartRedis();
    expect(await it.queues('resume', `${it.home}:${queue}`)).toMatchObject({ durable: true });
    await it.restartRedis();
    await it.start();
    await expect.poll(() => it.reconciled.size).toBe(5);
    expect((await plane.client.list(Lease, { namespace: it.home })).items).toHaveLength(1);
  });
});
