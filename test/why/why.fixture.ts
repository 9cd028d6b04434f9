import { connectRedis } from 'coppice/redis';
import { run, until } from 'coppice/testing';
import { QueueAdmin } from 'coppice/workqueue';
import { appScript, nodeFlags } from '../../apps/cli/src/installation.ts';
import { forceRun, why } from '../../apps/cli/src/why/index.ts';
import { Chore, plane, setUp } from '../../libs/controller/src/operator.fixture.ts';

export const chores = `chores.${Chore.group}`;

/** An operator's namespaces and Redis, with the commands as the platform team would run them. */
export async function setUpOnCall(options = {}) {
  const it = await setUp({ ...options, redis: true });
  const redisUrl = it.valkey.url.replace('//', '//platform:secret@');
  const { kubeconfig } = plane;
  const flags = { kubeconfig, redisUrl, namespace: it.namespace, releaseNamespace: 'none' };
  const ask = (name, more = {}) => why(`${chores}/${name}`, undefined, { ...flags, ...more });
  const redis = it.use(connectRedis(redisUrl));
  await until('Redis', () => !redis.problem());
  return {
    ...it,
    flags,
    ask,
    queue: `${it.namespace}.chore`,
    queues: new QueueAdmin(redis),
    force: (name, more = {}) => forceRun(`${chores}/${name}`, undefined, { ...flags, ...more }),

    /** Waits until the one controller's report has `wanted` as its reason, or passes it. */
    async report(name, wanted, more = {}) {
      let last;
      const check = async () => {
        [last] = (await ask(name, more)).controllers;
        return (typeof wanted === 'string' ? last.reason === wanted : wanted(last)) && last;
      };
      return until(`the report of ${name}`, check, {
        timeoutMs: 90_000,
        detail: () => JSON.stringify(last),
      });
    },

    /** Runs the real command. */
    coppice: (...args) =>
      run(process.execPath, [...nodeFlags, appScript('cli'), ...args, '-n', it.namespace], {
        env: { KUBECONFIG: kubeconfig, COPPICE_REDIS_URL: redisUrl },
      }),
  };
}
