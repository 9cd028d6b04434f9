import { Command } from 'commander';
import { connect, releaseOption, withClusterFlags, type ClusterFlags } from './flags.ts';

interface UninstallFlags extends ClusterFlags {
  namespace: string;
  yes?: boolean;
  ifUninstalling?: string;
}

/** `coppice uninstall`, which is also the chart's pre-delete hook. */
export function uninstallCommand(): Command {
  return withClusterFlags(new Command('uninstall'))
    .description(
      "stop Coppice and remove its webhooks, grants and finalizers, but no tenant's data",
    )
    .addOption(releaseOption())
    .option('--yes', 'go ahead')
    .option('--if-uninstalling <release>', 'do nothing unless Helm is uninstalling this release')
    .action(async ({ namespace, yes, ifUninstalling, ...cluster }: UninstallFlags) => {
      await using client = await connect(cluster);
      if (!yes) {
        throw new Error(
          `this stops Coppice on ${client.server} and revokes every operator's grants; add --yes to do it`,
        );
      }
      const { isBeingUninstalled, removeHook, uninstall } = await import('../uninstall/index.ts');
      if (ifUninstalling && !(await isBeingUninstalled(client, namespace, ifUninstalling))) {
        console.log(`Helm is not uninstalling ${ifUninstalling}, so nothing was done.`);
        return;
      }
      await uninstall(client, { namespace, report: console.log });
      // The hook may not delete itself: Helm is waiting for it to end.
      if (!ifUninstalling && (await removeHook(client, namespace))) {
        console.log('Removed the Job and the account of an earlier helm uninstall.');
      }
    });
}
