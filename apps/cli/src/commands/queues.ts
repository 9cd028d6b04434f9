import { Command } from 'commander';
import type { QueueAdmin } from 'coppice/workqueue';
import { asText, print, printItems } from '../output.ts';
import { queueDetails, queueTable } from '../queues/describe.ts';
import type { RedisFlags } from '../queues/redis.ts';
import {
  outputOption,
  redisUrlOption,
  releaseOption,
  withClusterFlags,
  type OutputFlags,
} from './flags.ts';

/** Adds the `RedisFlags` and `OutputFlags` to a command. */
export function withRedisFlags(command: Command): Command {
  return withClusterFlags(command)
    .addOption(releaseOption())
    .addOption(redisUrlOption())
    .addOption(outputOption());
}

/** `coppice queues` and its subcommands. */
export function queuesCommand(): Command {
  const queues = withRedisFlags(new Command('queues'))
    .description('list the work queues in Redis, and say why any is stuck')
    .configureHelp({ showGlobalOptions: true });
  const flags = () => queues.opts<RedisFlags & OutputFlags>();

  async function withAdmin<T>(
    work: (admin: QueueAdmin) => Promise<T>,
    options = { leases: false },
  ): Promise<T> {
    const { openAdmin } = await import('../queues/admin.ts');
    await using opened = await openAdmin(flags(), options);
    return await work(opened.admin);
  }

  queues.action(async () => {
    const { listQueues } = await import('../queues/admin.ts');
    printItems(await withAdmin(listQueues), flags().output, queueTable);
  });
  queues
    .command('show <queue>')
    .description("show a queue's largest backlogs, and its running, failing and terminal keys")
    .action(async (name: string) => {
      const { showQueue } = await import('../queues/admin.ts');
      print(await withAdmin((admin) => showQueue(admin, name)), flags().output, queueDetails);
    });
  queues
    .command('retry <queue> [keys...]')
    .description('run failing and terminal keys now: those named, or all')
    .action(async (name: string, keys: string[]) => {
      const retried = await withAdmin((admin) => admin.retry(name, keys.length ? keys : undefined));
      const others =
        keys.length > retried ? `; not failing, so left alone: ${keys.length - retried}` : '';
      print({ name, retried }, flags().output, () => `keys queued again: ${retried}${others}`);
    });
  const switches = { pause: 'start no more keys, on any replica', resume: 'undo a pause' };
  for (const verb of ['pause', 'resume'] as const) {
    queues
      .command(`${verb} <queue>`)
      .description(switches[verb])
      .action(async (name: string) => {
        const result = await withAdmin((admin) => admin[verb](name), { leases: true });
        const caveat = result.reason
          ? `, but that may not outlast a restart of Redis: ${asText(result.reason)}`
          : '';
        const data = { name, paused: verb === 'pause', ...result };
        print(data, flags().output, () => `queue ${name} is ${verb}d${caveat}`);
      });
  }
  queues
    .command('remove <queue>')
    .description('delete the queue of an operator that is gone for good')
    .action(async (name: string) => {
      await withAdmin((admin) => admin.remove(name), { leases: true });
      print({ name, removed: true }, flags().output, () => `queue ${name} is removed`);
    });
  return queues;
}
