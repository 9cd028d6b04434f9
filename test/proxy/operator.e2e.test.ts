// `coppice proxy --scope`, as an account whose rights in the trees come from an OperatorScope alone.
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { startGateway } from '#gateway';
import { KubeClient } from 'coppice/kube';
import { Metrics } from 'coppice/telemetry';
import { findProgram, freePort, run, startProcess, tempDir } from 'coppice/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { kubeconfigFor } from '../../apps/cli/src/proxy/kubeconfig.ts';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { addSubnamespace, Anchor, coppice } from '../e2e/tenant.fixture.ts';
import { addRoute, readsIn, traefikAccess, traefikArgs, traefikValues } from './traefik.fixture.ts';
import { addFullNamespace, clusterWideReads, kubectlPath, setParent } from './world.fixture.ts';
import { startCoppice, startProxy } from './world.fixture.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
const dir = stack.use(await tempDir()).path;
const { plane } = stack.use(
  await startSandbox({
    apps: ['hierarchy-watcher', 'scope-controller'],
    values: { hierarchy: { adopt: 'full-.*' }, scope: traefikValues },
  }),
);
const { client } = plane;
await addSubnamespace(client, 'tenants', 'acme');
await addSubnamespace(client, 'tenants', 'globex');
for (const object of traefikAccess('routers', 'acme')) await client.apply(object);
const account = await plane.serviceAccount('routers', 'traefik');
await plane.kubectl([
  '-n',
  'routers',
  'wait',
  'operatorscope/traefik',
  '--for=condition=Ready',
  '--timeout=2m',
]);

const proxy = (...args) => startCoppice(account.kubeconfig, ['proxy', '--scope=traefik', ...args]);

test('Traefik follows namespaces that are added, moved and deleted, and never lists again', async () => {
  await using backend = createServer((request, response) => response.end(request.url));
  await once(backend.listen(0, '127.0.0.1'), 'listening');
  const route = (namespace) => addRoute(client, namespace, backend.address().port);
  await route('acme');
  await route('globex');

  // One Traefik is the proxy's command. Another has a gateway in this process, whose metrics count its requests.
  const command = await findProgram('traefik');
  const ports = [await freePort(), await freePort()];
  await using traefik = proxy('--on-leave=drop', '--', command, ...traefikArgs(ports[0]));
  const metrics = new Metrics();
  await using upstream = await KubeClient.connect({ kubeconfig: account.kubeconfig, env: {} });
  const scope = { operatorScope: 'traefik' };
  await using gateway = await startGateway({
    client: upstream,
    scope,
    onLeave: 'drop',
    telemetry: { metrics },
  });
  const env = { KUBECONFIG: `${dir}/counted` };
  writeFileSync(env.KUBECONFIG, kubeconfigFor(gateway, 'routers'));
  await using _counted = startProcess({ command, args: traefikArgs(ports[1]), env });

  async function answers(namespace, status) {
    for (const port of ports) {
      await traefik.until(`${status} for ${namespace}`, async () => {
        const response = await fetch(`http://127.0.0.1:${port}/${namespace}/`);
        await response.text();
        return response.status === status;
      });
    }
  }
  await answers('acme', 200);
  const atStart = readsIn(await metrics.text());

  await addSubnamespace(client, 'acme', 'acme-dev');
  await route('acme-dev');
  await answers('acme-dev', 200);

  await addFullNamespace(client, 'globex', 'full-one');
  await route('full-one');
  await setParent(client, 'full-one', 'acme');
  await answers('full-one', 200);
  await setParent(client, 'full-one', 'globex');
  await answers('full-one', 404);

  await client.delete({ ...Anchor, metadata: { namespace: 'acme', name: 'acme-dev' } });
  await answers('acme-dev', 404);
  await answers('acme', 200);
  await answers('globex', 404);

  expect(readsIn(await metrics.text())).toEqual(atStart);
  const events = await plane.auditEvents({ user: account.username });
  const isList = ({ verb, requestURI }) =>
    verb === 'list' && requestURI.includes('/acme/ingresses');
  expect(events.filter(isList)).toHaveLength(ports.length);
  expect(clusterWideReads(events)).toEqual([]);
  expect(await traefik.stop('SIGTERM', 60_000)).toEqual({ code: 0, signal: null });
});

test('with --scope, the objects of a namespace that leaves stay visible', async () => {
  const file = `${dir}/keep`;
  await using _proxy = await startProxy(account.kubeconfig, file, '--scope=traefik');
  const kubectl = (...args) => run(kubectlPath, args, { env: { KUBECONFIG: file, HOME: dir } });
  await addFullNamespace(client, 'acme', 'full-two');
  await addRoute(client, 'full-two', 80);
  await expect.poll(() => kubectl('get', 'ingress', '-A')).toContain('full-two');
  await setParent(client, 'full-two', 'globex');
  const listed = () => plane.kubectl(['-n', 'routers', 'get', 'operatorscope/traefik', '-ojson']);
  await expect.poll(listed).not.toContain('full-two');
  expect(await kubectl('get', 'ingress', '-A')).toContain('full-two');
});

describe("the command's", () => {
  test('output and status are the proxy’s, and its kubeconfig goes with it', async () => {
    await using running = proxy(
      '--',
      'sh',
      '-c',
      'cat "$KUBECONFIG"; echo "$KUBECONFIG $1" >&2; exit 7',
      'sh',
      '--help',
    );
    expect(await running.exited).toEqual({ code: 7, signal: null });
    expect(running.output()).toContain('server: https://127.0.0.1:');
    expect(running.output()).not.toContain(account.token);
    expect(existsSync(/^(\/.*) --help$/m.exec(running.output())[1])).toBe(false);
  });

  test.each([
    ['SIGINT', 'trap "exit 3" INT;', { code: 3, signal: null }],
    ['SIGTERM', '', { code: null, signal: 'SIGTERM' }],
  ])('answer to %s is the proxy’s', async (signal, trap, exit) => {
    await using running = proxy('--', 'sh', '-c', `${trap} echo up; while sleep 0.1; do :; done`);
    await running.until('the command', () => running.output() === 'up\n');
    expect(await running.stop(signal, 60_000)).toEqual(exit);
  });

  test('absence gives 127', async () => {
    await using running = proxy('--', `${dir}/absent`);
    expect(await running.exited).toEqual({ code: 127, signal: null });
    expect(running.output()).toMatch(/^coppice: cannot run .*not found\n$/);
  });
});

test('--write-kubeconfig replaces a file of its own, and no other kubeconfig', async () => {
  const file = `${dir}/written`;
  writeFileSync(file, '', { mode: 0o644 });
  const write = (to) =>
    coppice(
      account.kubeconfig,
      'proxy',
      '--scope=traefik',
      `--write-kubeconfig=${to}`,
      '--',
      'true',
    );
  await write(file);
  const first = readFileSync(file, 'utf8');
  await write(file);
  expect(readFileSync(file, 'utf8')).not.toBe(first);
  expect(statSync(file).mode & 0o777).toBe(0o600);

  await expect(write(account.kubeconfig)).rejects.toThrow('entries of its own');
  expect(readFileSync(account.kubeconfig, 'utf8')).toContain(account.token);
});

test('a scope that is missing or forbidden is an error, and nothing is run or written', async () => {
  const file = `${dir}/never`;
  const flags = ['proxy', '--scope=other', `--write-kubeconfig=${file}`, '--', 'touch', file];
  await expect(coppice(plane.kubeconfig, ...flags)).rejects.toThrow(
    /no OperatorScope "other" in "default".*-n$/,
  );
  await expect(coppice(account.kubeconfig, ...flags)).rejects.toThrow(/403 Forbidden/);
  expect(existsSync(file)).toBe(false);
});
