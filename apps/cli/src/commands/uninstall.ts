import { Command, Option } from 'commander';
import { connect, releaseOption, withClusterFlags, type ClusterFlags } from './flags.ts';

interface UninstallFlags extends ClusterFlags {
  namespace: string;
  yes?: boolean;
  dryRun?: boolean;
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
    .addOption(
      new Option('--dry-run', 'list what would be changed, and change nothing').conflicts(
        'ifUninstalling',
      ),
    )
    .option('--if-uninstalling <release>', 'do nothing unless Helm is uninstalling this release')
    .action(async ({ namespace, yes, dryRun, ifUninstalling, ...cluster }: UninstallFlags) => {
      await using client = await connect(cluster);
      if (!yes && !dryRun) {
        throw new Error(
          `this stops Coppice on ${client.server} and revokes every operator's grants; add --yes to do it, or --dry-run to see what it would change`,
        );
      }
      const report = console.log;
      if (ifUninstalling) {
        const stop = new AbortController();
        process.once('SIGTERM', () => stop.abort());
        const { runHook } = await import('../uninstall/hook.ts');
        await runHook(client, { namespace, release: ifUninstalling, report, signal: stop.signal });
        return;
      }
      const { uninstall } = await import('../uninstall/index.ts');
      await uninstall(client, { namespace, dryRun, removeHook: true, report });
      if (dryRun) report(`This was a dry run: nothing on ${client.server} was changed.`);
    });
}
