import { Command } from 'commander';
import { printItems, table } from '../output.ts';
import { connect, namespaceOption, outputOption, withClusterFlags } from './flags.ts';
import type { ClusterFlags, OutputFlags } from './flags.ts';

/** `coppice namespaces`. */
export function namespacesCommand(): Command {
  return withClusterFlags(new Command('namespaces'))
    .description('list your own namespaces in the trees')
    .addOption(namespaceOption('in follow mode, the top of your subtree'))
    .addOption(outputOption())
    .action(async (flags: ClusterFlags & OutputFlags & { namespace?: string }) => {
      const { listOwnNamespaces } = await import('../own-namespaces/list.ts');
      await using client = await connect(flags);
      const namespaces = await listOwnNamespaces(client, flags.namespace ?? client.namespace);
      const rows = namespaces.map(({ name, parent = '-' }) => [name, parent]);
      printItems(namespaces, flags.output, () => table(['NAME', 'PARENT'], rows));
    });
}
