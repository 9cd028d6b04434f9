import { Operator } from 'coppice/controller';
import { KubeClient, type KubeObject } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { operatorScope } from 'coppice/tenancy';
import {
  exampleAccount,
  exampleValues,
  installExample,
} from '../../../apps/cli/src/sandbox/example.ts';
import { startSandbox } from '../../../apps/cli/src/sandbox/index.ts';

export const Bundle = { apiVersion: 'example.coppice.dev/v1', kind: 'Bundle' };

export type Rig = Awaited<ReturnType<typeof startRig>>;

/**
 * A sandbox with two replicas of the watcher and of the scope controller. The operator runs in this
 * process, under the example's account and OperatorScope, so that it shares the benchmark's clock.
 */
export async function startRig(stack: AsyncDisposableStack, { audit }: { audit: boolean }) {
  const sandbox = stack.use(
    await startSandbox({
      replicas: 2,
      apps: ['hierarchy-watcher', 'scope-controller'],
      values: await exampleValues(),
      audit,
    }),
  );
  const admin = sandbox.plane.client;
  await installExample(admin, []);
  const { namespace, name } = exampleAccount;
  const { kubeconfig } = await sandbox.plane.serviceAccount(namespace, name);
  const awaited = new Map<string | undefined, () => void>();
  const operator = stack.use(
    await new Operator({
      name,
      scope: operatorScope(name),
      client: stack.use(await KubeClient.connect({ kubeconfig, env: {} })),
      env: { REDIS_URL: sandbox.redisUrls.operator, METRICS_ADDRESS: 'off' },
      telemetry: { log: createLogger({ level: 'error' }) },
    })
      .controller<KubeObject>(Bundle, {
        reconcile: ({ metadata }) => awaited.get(metadata.namespace)?.(),
      })
      .start(),
  );
  return {
    sandbox,
    admin,
    operator,
    scope: { namespace, name },
    /** Prints each request that the API server has had since a time of day. */
    async traceSince(start: number) {
      for (const event of await sandbox.plane.auditEvents()) {
        const at = Date.parse(event.requestReceivedTimestamp) - start;
        if (at < 0) continue;
        const { user, verb, requestURI, responseStatus } = event;
        const who = user.username.split(':').at(-1);
        console.log(`${at} ms`, who, verb, responseStatus?.code, requestURI.split('?')[0]);
      }
    },
    /** Resolves with the time of the first reconcile in a namespace. */
    firstReconcileIn: (where: string) =>
      new Promise<number>((resolve, reject) => {
        awaited.set(where, () => resolve(performance.now()));
        setTimeout(() => reject(new Error(`no reconcile in ${where} within 60 s`)), 60_000).unref();
      }),
  };
}
