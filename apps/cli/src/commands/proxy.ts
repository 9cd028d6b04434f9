import { Command } from 'commander';
import type { ProxyOptions } from '../proxy/index.ts';
import { namespaceOption, withClusterFlags } from './flags.ts';
import { onLeaveOption, scopeOption } from './gateway.ts';

/** `coppice proxy [-- COMMAND...]`. */
export function proxyCommand(): Command {
  return withClusterFlags(new Command('proxy'))
    .description('serve your namespaces as if they were the whole cluster, to any program')
    .usage('[options] [-- command...]')
    .argument('[command...]', 'a program to run with KUBECONFIG set; the proxy ends with it')
    .addOption(scopeOption('an OperatorScope to follow (default: your own namespaces)'))
    .addOption(namespaceOption("the scope's namespace, and the program's default one"))
    .addOption(onLeaveOption('keep with --scope, else drop'))
    .option('--write-kubeconfig <file>', 'where to write a kubeconfig, once the proxy is usable')
    .action(async (command: string[], flags: ProxyOptions) => {
      const { runProxy } = await import('../proxy/index.ts');
      const { code, signal } = await runProxy(command, flags);
      process.exitCode = code;
      // A shell stops a script only if the interrupted command died of the signal.
      if (signal) process.kill(process.pid, signal);
    });
}
