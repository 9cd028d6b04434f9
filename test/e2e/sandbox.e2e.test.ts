import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { KubeClient } from 'coppice/kube';
import { run, startProcess, tempDir } from 'coppice/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { Anchor, applyBundle, reconciled } from './tenant.fixture.ts';

const launcher = path.join(import.meta.dirname, '../../tools/launcher/main.js');
const start = (...args) =>
  run(process.execPath, [launcher, 'start', ...args], { env: process.env });

function descendants(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').split(' ').filter(Boolean),
  );
  return children.flatMap((child) => [Number(child), ...descendants(child)]);
}

function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** The local addresses, in /proc's hexadecimal, on which the processes listen. */
function listeningAddresses(pids) {
  const link = (file) => {
    try {
      return readlinkSync(file);
    } catch {
      return 'closed meanwhile';
    }
  };
  const held = pids.flatMap((pid) =>
    readdirSync(`/proc/${pid}/fd`).map((fd) => link(`/proc/${pid}/fd/${fd}`)),
  );
  return ['/proc/net/tcp', '/proc/net/tcp6']
    .filter((table) => existsSync(table))
    .flatMap((table) => readFileSync(table, 'utf8').split('\n'))
    .map((row) => row.trim().split(/\s+/))
    .filter((row) => row[3] === '0A' && held.includes(`socket:[${row[9]}]`))
    .map((row) => row[1].split(':')[0]);
}

describe('npm start', async () => {
  const temp = await tempDir();
  const dir = path.join(temp.path, 'a sandbox');
  const usersOwn = path.join(temp.path, 'users-kubeconfig');
  writeFileSync(usersOwn, 'reading this: [would fail');
  const session = startProcess({
    command: process.execPath,
    args: [launcher, 'start', '--dir', dir, '--replicas', '1'],
    env: { ...process.env, KUBECONFIG: usersOwn },
  });
  afterAll(async () => {
    await session.stop();
    await temp[Symbol.asyncDispose]();
  });
  const described = () => JSON.parse(readFileSync(path.join(dir, 'sandbox.json'), 'utf8'));
  const ready = () => session.until('the sandbox', () => session.output().includes('Ctrl-C'));

  test('shows the job, and suggests commands that work', async () => {
    await ready();
    expect(session.output()).toContain('tenants\n└── acme\n    └── acme-dev\n');
    expect(session.output()).toMatch(/\d+ ms {2}a Bundle there is Ready/);
    expect(session.output()).toContain('No process restarted');
    expect(session.output()).toMatch(/--all-namespaces --watch\n +acme-dev +greeting +1 /);
    expect(session.output()).toContain('Reconciles of the Bundle since the leader changed: 1.');
    const lines = /try:\n\n([^]*?)\n\n/.exec(session.output())[1];
    expect(await run('sh', ['-ec', lines], { env: { HOME: temp.path } })).toMatch(
      /mine of acme-dev is ready[^]*└── mine +acme[^]*bundles.bundle[^]*acme-dev +hello +True/,
    );
  });

  test('describes itself for scripts', async () => {
    await ready();
    const { root, binDir, redisUrl, prometheusUrl, processes } = described();
    expect(root).toBe('tenants');
    expect(await run(`${binDir}/helm`, ['version'])).toContain('Version');
    expect(await run(`${binDir}/valkey-cli`, ['-u', redisUrl, 'acl', 'users'])).toBe(
      'coppice-ns-bundles-system\ndefault\nplatform\nreloader\n',
    );
    expect(processes.map(({ name }) => name).sort()).toEqual([
      'example-operator',
      'health-observer',
      'hierarchy-watcher',
      'scope-controller',
    ]);
    for (const { url } of processes) {
      for (const page of ['metrics', 'healthz', 'readyz']) {
        await expect.poll(async () => (await fetch(`${url}/${page}`)).status).toBe(200);
      }
    }
    const query = async () => (await fetch(`${prometheusUrl}/api/v1/query?query=sum(up)`)).json();
    await expect.poll(async () => (await query()).data.result[0]?.value[1]).toBe('4');
  });

  test('refuses a second sandbox in its directory', async () => {
    await ready();
    await expect(start('--dir', dir)).rejects.toThrow(/a sandbox \(process \d+\) is using/);
    expect(described().root).toBe('tenants');
  });

  test('starts an app again when it dies', async () => {
    await ready();
    const operator = () => described().processes.find(({ name }) => name === 'example-operator');
    const { pid, url } = operator();
    process.kill(pid, 'SIGKILL');
    await expect.poll(() => operator().pid).not.toBe(pid);
    await expect.poll(async () => (await fetch(`${url}/readyz`)).status).toBe(200);
  });

  test.runIf(process.platform === 'linux')(
    'listens on loopback, and SIGTERM ends all',
    async () => {
      await ready();
      const pids = descendants(session.pid);
      expect(pids).toEqual(expect.arrayContaining(described().processes.map(({ pid }) => pid)));
      expect(new Set(listeningAddresses(pids))).toEqual(new Set(['0100007F']));

      expect(await session.stop('SIGTERM', 60_000)).toEqual({ code: 0, signal: null });
      await expect.poll(() => pids.filter(isAlive)).toEqual([]);
      expect(readdirSync(dir)).toEqual(['sandbox-logs']);
    },
  );
});

test('--no-demo runs two of each app, adds no tenant, and ends cleanly on SIGINT', async () => {
  await using dir = await tempDir();
  await using session = startProcess({
    command: process.execPath,
    args: [launcher, 'start', '--dir', dir.path, '--no-demo'],
    env: process.env,
  });
  const { processes } = await session.until('sandbox.json', () =>
    JSON.parse(readFileSync(`${dir.path}/sandbox.json`, 'utf8')),
  );
  expect(processes).toHaveLength(8);
  await using client = await KubeClient.connect({ kubeconfig: `${dir.path}/kubeconfig` });
  expect((await client.list(Anchor)).items).toEqual([]);
  const name = { namespace: 'tenants', name: 'in-the-root' };
  await applyBundle(client, name);
  expect((await reconciled(client, name)).data).toEqual({ value: '1' });
  expect(await session.stop('SIGINT', 60_000)).toEqual({ code: 0, signal: null });
});

test.each([
  [['--replicas', '0'], /--replicas.*Give a whole number from 1 to 10\.$/],
  [['--adopt', '('], /: coppice: --adopt is not a regular expression: .*$/],
])('%j gets one line that names the flag', async (args, message) => {
  await expect(start(...args)).rejects.toThrow(message);
});

test("a kubeconfig of the user's in the directory is left alone", async () => {
  await using dir = await tempDir();
  writeFileSync(`${dir.path}/kubeconfig`, 'mine');
  await expect(start('--dir', dir.path)).rejects.toThrow('kubeconfig would be overwritten');
  expect(readdirSync(dir.path)).toEqual(['kubeconfig']);
  expect(readFileSync(`${dir.path}/kubeconfig`, 'utf8')).toBe('mine');
});
