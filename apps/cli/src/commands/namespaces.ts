import { Command } from 'commander';
import { printItems, table } from '../output.ts';
import { connect, outputOption, withClusterFlags } from './flags.ts';
import type { ClusterFlags, OutputFlags } from './flags.ts';

/** `coppice namespaces`. */
export function namespacesCommand(): Command {
  return withClusterFlags(new Command('namespaces'))
    .description('list your own namespaces in the trees')
    .addOption(outputOption())
    .action(async (flags: ClusterFlags & OutputFlags) => {
      const { findOwnNamespaces } = await import('../own-namespaces/review.ts');
      await using client = await connect(flags);
      const { namespaces } = await findOwnNamespaces(client);
      const rows = namespaces.map(({ name, parent = '-' }) => [name, parent]);
      printItems(namespaces, flags.output, () => table(['NAME', 'PARENT'], rows));
    });
}
