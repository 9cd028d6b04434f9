import { writeFile } from 'node:fs/promises';
import { Command } from 'commander';
import { connect } from './flags.ts';

/** `coppice valkey-users`: the init container of the bundled Valkey. */
export function valkeyUsersCommand(): Command {
  return new Command('valkey-users')
    .description("create the release's Redis passwords if it has none, and write Valkey's users")
    .requiredOption('--address <host:port>', 'where clients reach Valkey')
    .requiredOption('--output <file>', 'the configuration file to write')
    .action(async ({ address, output }: { address: string; output: string }) => {
      const { ensureRedisSecret, usersConfig } = await import('../valkey-users.ts');
      await using client = await connect({});
      const urls = await ensureRedisSecret(client, { namespace: client.namespace, address });
      await writeFile(output, usersConfig(urls), { mode: 0o600 });
    });
}
