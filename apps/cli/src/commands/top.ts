import { Command, InvalidArgumentError, Option } from 'commander';
import { printItems } from '../output.ts';
import type { RedisFlags } from '../queues/redis.ts';
import type { TopOptions } from '../queues/top.ts';
import type { OutputFlags } from './flags.ts';
import { withRedisFlags } from './queues.ts';

function parseLimit(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number from 1.');
}

/** `coppice top`. */
export function topCommand(): Command {
  return withRedisFlags(new Command('top'))
    .description('rank tenants by their waiting keys, run time or errors')
    .argument('[queue]', 'only in this queue')
    .addOption(
      new Option('--sort-by <figure>', 'what to rank by')
        .choices(['waiting', 'run-time', 'errors'])
        .default('waiting'),
    )
    .option('--limit <rows>', 'how many rows to show', parseLimit, 20)
    .action(async (queue: string | undefined, flags: RedisFlags & OutputFlags & TopOptions) => {
      const { openAdmin } = await import('../queues/admin.ts');
      const { tenantTable, topTenants } = await import('../queues/top.ts');
      await using opened = await openAdmin(flags, { leases: false });
      printItems(await topTenants(opened.admin, { ...flags, queue }), flags.output, tenantTable);
    });
}
