import { once } from 'node:events';
import { sleep } from '#base';
import { Operator, type OperatorOptions, type Runtime } from 'coppice/controller';
import { ConfigMap, type Term } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { publishTree, readTree, walkTree, type TreeNode, type TreeWalk } from 'coppice/tenancy';

const settingsName = 'coppice-follow';

/**
 * The hierarchy watcher in `follow` mode. Every replica walks the tree that HNC maintains, so that
 * whichever takes the Lease can publish it at once.
 */
export function followOperator(options: Omit<OperatorOptions, 'name' | 'scope'>): Operator {
  let walk: TreeWalk | undefined;
  const known = Promise.withResolvers<TreeWalk>();
  return new Operator({
    ...options,
    name: 'coppice-hierarchy-watcher',
    // The walk has a cache of its own. This one is for the settings.
    scope: async function* ({ namespace }) {
      yield await Promise.resolve([namespace]);
    },
  })
    .task(async (runtime) => {
      const { cache, client, telemetry, signal } = runtime;
      const resume = await lastPublished(runtime);
      if (signal.aborted) return;
      const settings = cache.watch(ConfigMap, { fieldSelector: `metadata.name=${settingsName}` });
      settings.addEventHandler(({ type, object }) => {
        if (type !== 'add' && type !== 'update') return;
        const roots = object.data?.['roots']?.split(/\s+/).filter(Boolean);
        if (!roots) throw new Error(`the ConfigMap ${settingsName} has no "roots", and is ignored`);
        walk?.setRoots(roots);
        if (walk) return;
        const started = (walk = walkTree(client, { roots, resume, signal, telemetry }));
        started.onChange(() => known.resolve(started));
      });
    })
    .leaderTask('feed', async (runtime, term) => {
      const ended = once(term.signal, 'abort').then(() => undefined);
      const source = await Promise.race([known.promise, ended]);
      if (!source) return;
      using _relay = relay(source, runtime, term);
      await ended;
    })
    .readyWhen(() => {
      if (!walk) return `waiting for Redis and the ConfigMap ${settingsName}`;
      return walk.tree ? undefined : 'no root can be read yet; is HNC installed?';
    });
}

function relay(walk: TreeWalk, runtime: Runtime, { epoch, signal }: Term): Disposable {
  const nodes = walk.tree?.values() ?? [];
  const feed = publishTree(redisOf(runtime), {
    epoch,
    nodes,
    signal,
    telemetry: runtime.telemetry,
  });
  return walk.onChange((names) => {
    for (const name of names) {
      const node = walk.tree?.get(name);
      if (node) feed.set(node);
      else feed.delete(name);
    }
  });
}

/** The feed is the only record of a namespace that began to terminate before this process started. */
async function lastPublished(runtime: Runtime): Promise<TreeNode[]> {
  const redis = redisOf(runtime);
  while (!runtime.signal.aborted) {
    try {
      return [...((await readTree(redis))?.values() ?? [])];
    } catch (err) {
      if (!redis.problem()) {
        runtime.telemetry.log.warn({ err }, 'cannot read the last tree; starting without it');
        break;
      }
      await sleep(runtime.telemetry.clock, 250, runtime.signal);
    }
  }
  return [];
}

function redisOf({ redis }: Runtime): RedisConnection {
  if (!redis) throw new Error('the hierarchy watcher publishes to Redis; set REDIS_URL');
  return redis;
}
