import {
  Deployment,
  Job,
  MutatingWebhookConfiguration,
  Secret,
  ValidatingWebhookConfiguration,
} from 'coppice/kube';
import { findProgram, run, startControlPlane, startProcess, tempDir, until } from 'coppice/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { appScript, nodeFlags } from '../../apps/cli/src/installation.ts';
import { chart, template } from './render.fixture.ts';

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
// OpenShift turns this on.
const apiServerArgs = ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'];
const plane = stack.use(await startControlPlane({ audit: false, apiServerArgs }));
const { client } = plane;
const namespace = 'coppice-system';
const helmEnv = { KUBECONFIG: plane.kubeconfig, HOME: stack.use(await tempDir()).path };
const helm = async (args, env = {}) =>
  run(await findProgram('helm'), [...args, '-n', namespace], { env: { ...helmEnv, ...env } });
const upgrade = (flags = [], env = {}) =>
  helm(['upgrade', '--install', 'coppice', chart, '--create-namespace', ...flags], env);
const webhooks = () => client.find(ValidatingWebhookConfiguration, { name: 'coppice-hierarchy' });

describe('on AKS', () => {
  const optOut = 'admissions.enforcer/disabled';
  const notAks = { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] };

  /** Writes what the admissions enforcer does, and says how many configurations it changed. */
  async function enforce() {
    let changed = 0;
    for (const kind of [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]) {
      for (const configuration of (await client.list(kind)).items) {
        if (configuration.metadata.annotations?.[optOut] === 'true') continue;
        for (const hook of configuration.webhooks)
          hook.namespaceSelector.matchExpressions = [notAks];
        const input = JSON.stringify(configuration);
        await plane.kubectl(['replace', '--field-manager=admissionsenforcer', '-f', '-'], {
          input,
        });
        changed++;
      }
    }
    return changed;
  }

  test('the enforcer leaves a new release alone', async () => {
    await upgrade(['--set-string=webhook.annotations.team=platform']);
    expect(await enforce()).toBe(0);
    expect((await webhooks()).metadata.annotations.team).toBe('platform');
  });

  test('a release whose selectors it has rewritten can be upgraded, again and again', async () => {
    await upgrade([`--set-json=webhook.annotations={"${optOut}": "false"}`]);
    expect(await enforce()).toBeGreaterThan(0);
    const selectors = async () => (await webhooks()).webhooks.map((it) => it.namespaceSelector);
    const enforced = await selectors();
    for (const flag of ['--reset-values', '--reuse-values']) {
      await upgrade([flag]);
      expect(await enforce()).toBe(0);
      expect(await selectors()).toEqual(enforced);
    }
  });
});

describe('the uninstall hook', () => {
  const hook = { namespace, name: 'coppice-uninstall' };
  const existing = (kinds) =>
    plane.kubectl(['get', kinds, hook.name, '-n', namespace, '--ignore-not-found', '-o', 'name']);

  /** Does the kubelet's work: starts the Job's container under its account. */
  async function startPod() {
    const { spec } = await until("the hook's Job", () => client.find(Job, hook));
    const { kubeconfig, username } = await plane.serviceAccount(namespace, hook.name);
    for (const right of ['get job', 'delete clusterrolebinding']) {
      const canI = ['auth', 'can-i', ...`${right}/${hook.name}`.split(' '), `--as=${username}`];
      await until(`the right to ${right}`, () => plane.kubectl([...canI, '-n', namespace]));
    }
    const args = [...nodeFlags, appScript('cli'), ...spec.template.spec.containers[0].args];
    return startProcess({ command: process.execPath, args, env: { KUBECONFIG: kubeconfig } });
  }

  async function expectEnd(pod, code, output) {
    expect(await pod.exited, pod.output()).toMatchObject({ code });
    expect(pod.output()).toContain(output);
    await expect.poll(() => existing('clusterrolebinding,clusterrole,rolebinding,role')).toBe('');
  }

  /** Does the work of the controller for a finished Job's time to live. */
  async function expireJob() {
    const job = await client.get(Job, hook);
    expect(job.spec.ttlSecondsAfterFinished).toBeGreaterThan(0);
    await client.delete(job);
    await expect.poll(() => existing('serviceaccount')).toBe('');
  }

  async function startUninstall(env = {}) {
    const args = ['uninstall', 'coppice', '-n', namespace];
    return startProcess({ command: await findProgram('helm'), args, env: { ...helmEnv, ...env } });
  }

  async function applyHook(manager) {
    const input = await template({}, ['--show-only=templates/apps/uninstall.yaml']);
    await plane.kubectl(['create', `--field-manager=${manager}`, '-f', '-'], { input });
  }

  test.each([
    ['kubectl', 0, 'Helm is not uninstalling coppice'],
    ['helm', 1, 'cannot tell whether Helm is uninstalling coppice'],
  ])('changes nothing when it is applied as %s beside a release', async (manager, code, output) => {
    await upgrade();
    await applyHook(manager);
    await using pod = await startPod();
    await expectEnd(pod, code, output);
    expect(await webhooks()).toBeDefined();
    await expireJob();
  });

  test('gives up its rights when Helm is killed, and its pod is stopped too', async () => {
    // A pod of an app that does not stop keeps the hook waiting.
    const app = { namespace, name: 'coppice-health-observer' };
    const { metadata, spec } = (await client.get(Deployment, app)).spec.template;
    const slow = await client.create({
      ...{ apiVersion: 'v1', kind: 'Pod', spec },
      metadata: { ...metadata, namespace, name: 'slow' },
    });
    await using uninstalling = await startUninstall();
    await using pod = await startPod();
    await uninstalling.stop('SIGKILL');
    await expect.poll(() => client.get(Deployment, app)).toHaveProperty('spec.replicas', 0);
    pod.kill('SIGTERM');
    await expectEnd(pod, 1, 'stopped before it ended');
    await client.delete(slow);
    await expireJob();
  });

  test('cleans up when Helm is killed', async () => {
    await using uninstalling = await startUninstall();
    await using pod = await startPod();
    await uninstalling.stop('SIGKILL');
    await expectEnd(pod, 0, 'Removed the webhooks');
    expect(await webhooks()).toBeUndefined();
    await expireJob();
    await helm(['uninstall', 'coppice', '--no-hooks']);
  });

  // As under Flux with a targetNamespace, the release's namespace then has no Secret of Helm's.
  describe("when Helm's record is elsewhere", () => {
    const elsewhere = { HELM_DRIVER: 'configmap' };

    test('fails if it is not clear who made it', async () => {
      await upgrade([], elsewhere);
      const records = await client.list(Secret, { namespace, labelSelector: 'owner=helm' });
      expect(records.items).toEqual([]);
      await applyHook('an-installer');
      await using pod = await startPod();
      await expectEnd(pod, 1, 'run "coppice uninstall --yes -n coppice-system"');
      expect(await webhooks()).toBeDefined();
      await expireJob();
    });

    test('cleans up, and Helm finishes', async () => {
      await using uninstalling = await startUninstall(elsewhere);
      await using pod = await startPod();
      await expectEnd(pod, 0, 'Removed the webhooks');
      expect(await webhooks()).toBeUndefined();

      const now = new Date().toISOString();
      const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({
        type,
        status: 'True',
      }));
      const status = { startTime: now, completionTime: now, succeeded: 1, conditions };
      await client.patch(await client.get(Job, hook), { status }, { subresource: 'status' });
      expect(await uninstalling.exited, uninstalling.output()).toMatchObject({ code: 0 });
      expect(await existing('job,serviceaccount')).toBe('');
    });
  });
});
