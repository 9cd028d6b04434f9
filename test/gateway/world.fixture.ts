import { mkdir, readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { KubeClient, RoleBinding, type Unstructured } from 'coppice/kube';
import { OperatorScope, SubnamespaceAnchor } from 'coppice/tenancy';
import { findProgram, freePort, startProcess, tempDir, until } from 'coppice/testing';
import { appScript, nodeFlags } from '../../apps/cli/src/installation.ts';
import { startSandbox, type SandboxOptions } from '../../apps/cli/src/sandbox/index.ts';

const rbac = 'rbac.authorization.k8s.io';
const home = 'operators';
const reads = ['get', 'list', 'watch'];

/** What the stock programs need in each namespace. */
const stockRole = {
  apiVersion: `${rbac}/v1`,
  kind: 'ClusterRole',
  metadata: { name: 'stock' },
  rules: [
    { apiGroups: ['apps', 'batch'], resources: ['*'], verbs: ['*'] },
    { apiGroups: ['', 'events.k8s.io'], resources: ['pods', 'events'], verbs: ['*'] },
    { apiGroups: [''], resources: ['configmaps', 'secrets', 'services'], verbs: reads },
    { apiGroups: ['networking.k8s.io'], resources: ['ingresses'], verbs: reads },
    { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs: reads },
  ],
};

const template = (name: string, restartPolicy?: string) => ({
  metadata: { labels: { app: name } },
  spec: { restartPolicy, containers: [{ name: 'main', image: 'unused' }] },
});

export const deployment = (namespace: string, name: string, replicas = 2) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { namespace, name },
  spec: { replicas, selector: { matchLabels: { app: name } }, template: template(name) },
});

export const job = (namespace: string, name: string) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { namespace, name },
  spec: { template: template(name, 'Never') },
});

/** The stock controllers for Deployments, ReplicaSets and Jobs. */
export async function startControllers(
  kubeconfig: string,
  flags: readonly string[],
  controllers = 'deployment,replicaset,job',
) {
  return startProcess({
    command: await findProgram('kube-controller-manager'),
    args: [
      `--kubeconfig=${kubeconfig}`,
      `--controllers=${controllers}`,
      '--leader-elect=false',
      '--secure-port=0',
      ...flags,
    ],
  });
}

export type World = Awaited<ReturnType<typeof startWorld>>;
export type StockOperator = Awaited<ReturnType<World['addOperator']>>;

/** A sandbox whose operators have rights from OperatorScopes alone. */
export async function startWorld(options: SandboxOptions = {}) {
  await using starting = new AsyncDisposableStack();
  const stack = starting.use(new AsyncDisposableStack());
  const dir = stack.use(await tempDir()).path;
  const sandbox = stack.use(
    await startSandbox({
      apps: ['hierarchy-watcher', 'scope-controller'],
      values: {
        scope: { operatorNamespaces: [home], clusterRoles: ['stock'] },
        hierarchy: { adopt: 'full-.*' },
      },
      beforeInstall: ({ client }) => client.create(stockRole),
      ...options,
    }),
  );
  const { plane } = sandbox;
  const admin = plane.client;

  async function addOperator(name: string, spec: object) {
    const account = await plane.serviceAccount(home, name);
    const metadata = { namespace: home, name };
    const rule = { apiGroups: ['coppice.dev'], resources: ['operatorscopes'], verbs: reads };
    const rules = [{ ...rule, resourceNames: [name] }];
    await admin.create({ apiVersion: `${rbac}/v1`, kind: 'Role', metadata, rules });
    await admin.create({
      ...RoleBinding,
      metadata,
      roleRef: { apiGroup: rbac, kind: 'Role', name },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    });
    const scope = await admin.create<Unstructured>({
      apiVersion: OperatorScope.apiVersion,
      kind: OperatorScope.kind,
      metadata,
      spec: { serviceAccountName: name, clusterRoles: ['stock'], ...spec },
    });
    const client = stack.use(await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} }));
    const edit = (change: object) =>
      until('an edit of the scope', () => admin.patch(scope, { spec: change }));
    const reaches = (wanted: readonly string[]) =>
      until(
        `the scope ${name} to have ${wanted.length} namespaces`,
        async () => {
          const { status } = await admin.get(OperatorScope, metadata);
          return status?.namespaces?.join() === wanted.toSorted().join();
        },
        { timeoutMs: 120_000 + 200 * wanted.length },
      );
    return { name, account, client, edit, reaches };
  }

  /** Runs the gateway as in a pod, with the image's flags. */
  async function startSidecar(name: string, onLeave = 'keep') {
    const { token, kubeconfig: upstream } = await plane.serviceAccount(home, name);
    const root = path.join(dir, `${name}-${onLeave}`);
    const within = (part: string) => path.join(root, part);
    for (const part of ['source', 'account', 'state'])
      await mkdir(within(part), { recursive: true });
    for (const [file, text] of Object.entries({ token, namespace: home, 'ca.crt': plane.ca }))
      await writeFile(within(`source/${file}`), text);
    const [port, metricsPort] = [await freePort(), await freePort()];
    const [url, probes] = [`https://127.0.0.1:${port}`, `http://127.0.0.1:${metricsPort}`];
    async function start() {
      const started = startProcess({
        name: 'the gateway',
        command: process.execPath,
        args: [
          ...nodeFlags,
          '--max-semi-space-size=4',
          '--heap-growing-percent=25',
          appScript('gateway'),
        ],
        env: {
          MALLOC_ARENA_MAX: '2',
          KUBECONFIG: upstream,
          METRICS_ADDRESS: `127.0.0.1:${metricsPort}`,
          GATEWAY_SCOPE: name,
          GATEWAY_ON_LEAVE: onLeave,
          GATEWAY_PORT: String(port),
          GATEWAY_SOURCE_DIR: within('source'),
          GATEWAY_ACCOUNT_DIR: within('account'),
          GATEWAY_STATE_DIR: within('state'),
        },
      });
      await stack.use(started).until('readiness', async () => (await fetch(`${probes}/readyz`)).ok);
      return started;
    }
    let running = await start();
    const kubeconfig = within('kubeconfig');
    const cluster = { server: url, 'certificate-authority': within('account/ca.crt') };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'pod',
      contexts: [{ name: 'pod', context: { cluster: 'pod', user: 'pod' } }],
      clusters: [{ name: 'pod', cluster }],
      users: [{ name: 'pod', user: { tokenFile: within('account/token') } }],
    };
    await writeFile(kubeconfig, JSON.stringify(config));
    return {
      url,
      probes,
      /** Leads to the gateway, by the files that the operator's container would have. */
      kubeconfig,
      within,
      process: () => running,
      shared: (file: string) => readFile(within(`account/${file}`), 'utf8'),
      metric: async (series: string) =>
        sumOf(await (await fetch(`${probes}/metrics`)).text(), series),
      async cpuMs() {
        const metrics = await (await fetch(`${probes}/metrics`)).text();
        return Number(/^process_cpu_seconds_total (.*)/m.exec(metrics)?.[1]) * 1000;
      },
      async restart() {
        await running.stop('SIGKILL');
        running = await start();
      },
    };
  }

  starting.move();
  return {
    dir,
    sandbox,
    plane,
    admin,
    addOperator,
    startSidecar,
    /** Has the hierarchy watcher make a subnamespace. Resolves once it can have pods. */
    async addNamespace(name: string, parent = 'tenants') {
      const { apiVersion, kind } = SubnamespaceAnchor;
      const anchor = { apiVersion, kind, metadata: { namespace: parent, name } };
      await until(`the anchor ${name}`, () => admin.apply<Unstructured>(anchor));
      await until(`the namespace ${name}`, () =>
        admin.find('serviceaccounts', { namespace: name, name: 'default' }),
      );
      return name;
    },
    /** Gives a full namespace a parent. */
    move: (namespace: string, parent: string) =>
      until(`the move of ${namespace}`, () =>
        admin.apply<Unstructured>({
          apiVersion: SubnamespaceAnchor.apiVersion,
          kind: 'HierarchyConfiguration',
          metadata: { namespace, name: 'hierarchy' },
          spec: { parent },
        }),
      ),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

/** Adds up the samples whose names and labels begin with `coppice_gateway_` and `series`. */
export function sumOf(metrics: string, series: string): number {
  const lines = metrics.split('\n').filter((line) => line.startsWith(`coppice_gateway_${series}`));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
