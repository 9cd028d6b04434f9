import path from 'node:path';
import { startGateway } from '#gateway';
import { KubeClient } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { findProgram, startProcess, tempDir } from 'coppice/testing';
import { kubeconfigFor } from '../../proxy/kubeconfig.ts';
import { replaceFile } from '../../replace-file.ts';
import { exampleAccount } from '../example.ts';
import type { Sandbox } from '../types.ts';
import { demoNamespace } from './subnamespace.ts';

const args = ['get', 'configmaps', '--all-namespaces', '--watch'];

export interface StockProgram extends AsyncDisposable {
  /** Prints what kubectl has seen of the demo's subnamespace. Call it after `showSubnamespace`. */
  show(): Promise<void>;
}

/**
 * Starts an unmodified kubectl that watches the whole cluster through a gateway, with the example
 * operator's account. Resolves once it has listed what there is.
 */
export async function startStockProgram(
  { plane }: Sandbox,
  signal: AbortSignal,
): Promise<StockProgram> {
  await using stack = new AsyncDisposableStack();
  const { namespace, name } = exampleAccount;
  const { kubeconfig } = await plane.serviceAccount(namespace, name);
  const client = stack.use(await KubeClient.connect({ kubeconfig, env: {} }));
  const telemetry = { log: createLogger({ level: 'error' }) };
  const gateway = stack.use(
    await startGateway({ client, scope: { operatorScope: name }, telemetry, signal }),
  );
  const dir = stack.use(await tempDir()).path;
  const env = { KUBECONFIG: path.join(dir, 'kubeconfig'), HOME: dir };
  replaceFile(env.KUBECONFIG, kubeconfigFor(gateway, namespace));
  const kubectl = stack.use(startProcess({ command: await findProgram('kubectl'), args, env }));
  await kubectl.until('its first list', () => kubectl.output().includes('NAMESPACE'), signal);

  const owned = stack.move();
  return {
    async show() {
      const row = new RegExp(`^${demoNamespace} +greeting .*\n`, 'm');
      const [seen] = await kubectl.until('the ConfigMap', () => row.exec(kubectl.output()), signal);
      console.log(`
An unmodified kubectl, started before ${demoNamespace} existed, followed too. It goes through the
gateway, with the operator's account, which has no cluster-wide rights:
  $ kubectl ${args.join(' ')}
  ${seen.trimEnd()}`);
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
