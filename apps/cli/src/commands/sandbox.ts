import { Command, InvalidArgumentError } from 'commander';
import type { SessionOptions } from '../sandbox/session.ts';

const maxReplicas = 10;

/** `coppice sandbox`, which is what `npm start` runs. */
export function sandboxCommand(): Command {
  return new Command('sandbox')
    .description(
      'run Kubernetes, Valkey, Prometheus and Coppice on this machine, until interrupted',
    )
    .option('--dir <dir>', 'where the kubeconfig, sandbox.json and the logs go', '.sandbox')
    .option('--replicas <n>', 'processes of each app', parseReplicas, 2)
    .option('--adopt <regex>', 'existing namespaces that may join the tree')
    .option('--no-demo', 'add no tenant')
    .action(async (options: SessionOptions) => {
      const stop = new AbortController();
      // `disconnect` comes when a parent that opened an IPC channel, as the launcher does, is killed.
      for (const event of ['SIGINT', 'SIGTERM', 'SIGHUP', 'disconnect']) {
        process.on(event, () => stop.abort());
      }
      if (process.send && !process.connected) stop.abort();
      process.channel?.unref();
      const { runSession } = await import('../sandbox/session.ts');
      await runSession(options, stop.signal).catch((error: unknown) => {
        if (!stop.signal.aborted) throw error;
      });
    });
}

function parseReplicas(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= maxReplicas) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 1 to ${maxReplicas}.`);
}
