import { Command } from 'commander';
import type { ValkeyUsersFlags } from '../valkey/index.ts';

/** `coppice valkey-users`: what Coppice's two containers in the bundled Valkey's pod run. */
export function valkeyUsersCommand(): Command {
  return new Command('valkey-users')
    .description("create the release's Redis password if it has none, and write Valkey's users")
    .requiredOption('--address <host:port>', 'where Valkey is reached')
    .requiredOption('--output <file>', 'the ACL file to write')
    .option('--watch', 'create nothing, but rewrite and reload the file at each change')
    .action(async (flags: ValkeyUsersFlags & { watch?: true }) => {
      const { watchUsers, writeUsers } = await import('../valkey/index.ts');
      if (!flags.watch) return writeUsers(flags);
      const stop = new AbortController();
      for (const event of ['SIGINT', 'SIGTERM']) process.on(event, () => stop.abort());
      await watchUsers(flags, stop.signal);
    });
}
