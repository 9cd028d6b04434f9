import type { Command } from 'commander';

/** kubectl's flags for choosing a cluster. */
export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
}

/** Adds the `ClusterFlags` to a command. */
export function withClusterFlags(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context to use");
}
