import { expect, test } from 'vitest';
import { render, template } from './render.fixture.ts';

/** Each pod's template, hooks included, by its component. */
async function pods(values, flags = []) {
  const workloads = (await render(values, flags)).filter(({ spec }) => spec?.template);
  return Object.fromEntries(
    workloads.map(({ metadata, spec }) => [metadata.name.replace('coppice-', ''), spec.template]),
  );
}
const containersOf = ({ spec }) => [...(spec.initContainers ?? []), ...spec.containers];

test('labels, annotations, environment, volumes and security contexts reach every pod', async () => {
  const settings = {
    podLabels: { team: '007' },
    podAnnotations: { note: 'a: b\n# c' },
    podSecurityContext: { fsGroup: 1_000_650_000 },
    securityContext: { readOnlyRootFilesystem: false, runAsUser: 1_000_650_000 },
    extraEnv: [{ name: 'NO_PROXY', value: 'no' }],
    extraVolumes: [{ name: 'scratch', emptyDir: {} }],
    extraVolumeMounts: [{ name: 'scratch', mountPath: '/tmp' }],
  };
  const all = Object.values(await pods({ apps: settings, valkey: settings }));
  expect(all).toHaveLength(5);
  for (const pod of all) {
    expect(pod).toMatchObject({
      metadata: {
        labels: { team: '007', 'app.kubernetes.io/part-of': 'coppice' },
        annotations: settings.podAnnotations,
      },
      spec: { securityContext: { ...settings.podSecurityContext, runAsNonRoot: true } },
    });
    expect(pod.spec.volumes).toContainEqual(settings.extraVolumes[0]);
    for (const { env, volumeMounts, securityContext } of containersOf(pod)) {
      expect(env).toContainEqual(settings.extraEnv[0]);
      expect(volumeMounts).toContainEqual(settings.extraVolumeMounts[0]);
      expect(securityContext).toMatchObject({
        ...settings.securityContext,
        allowPrivilegeEscalation: false,
      });
    }
  }
});

test("the hook's pod can differ from the apps'", async () => {
  const inject = (value) => ({ podLabels: { 'sidecar.istio.io/inject': value } });
  const all = await pods({
    apps: { ...inject('true'), overrides: { uninstall: inject('false') } },
  });
  expect(all.uninstall.metadata.labels).toMatchObject(inject('false').podLabels);
  expect(all['scope-controller'].metadata.labels).toMatchObject(inject('true').podLabels);
});

test.each([
  ['configMap', {}, 'ca.crt'],
  ['secret', { key: 'bundle.pem' }, 'bundle.pem'],
])('extra authorities from a %s are where Node looks for them', async (kind, more, key) => {
  const { valkey, ...others } = await pods({ apps: { extraCAs: { [kind]: 'ours', ...more } } });
  expect(JSON.stringify(valkey)).not.toContain('ours');
  for (const { spec } of Object.values(others)) {
    const [{ name, projected }] = spec.volumes;
    const source = projected.sources[0][kind];
    expect(source).toMatchObject({ name: 'ours', items: [{ key }] });
    const [{ env, volumeMounts }] = spec.containers;
    const { mountPath } = volumeMounts.find((mount) => mount.name === name);
    const value = `${mountPath}/${source.items[0].path}`;
    expect(env).toContainEqual({ name: 'NODE_EXTRA_CA_CERTS', value });
  }
});

test.each([
  [{ apps: { podLabels: { 'app.kubernetes.io/name': 'x' } } }, /podLabels.*kubernetes.io\/name/],
  [{ valkey: { podLabels: { spot: true } } }, /valkey.podLabels.spot/],
  [{ apps: { extraEnv: [{ name: 'LOG_LEVEL', value: 'debug' }] } }, /extraEnv has LOG_LEVEL/],
  [{ apps: { extraEnv: [{ name: 'PORT', value: 80 }] } }, /apps.extraEnv.0.value/],
  [{ apps: { extraVolumes: [{ emptyDir: {} }] } }, /apps.extraVolumes.0.*name/],
  [{ apps: { extraCAs: { configMap: 'a', secret: 'b' } } }, /extraCAs names both/],
])('%j is refused by name', async (values, message) => {
  await expect(template(values)).rejects.toThrow(message);
});

const openShift = ['--api-versions=security.openshift.io/v1'];

test('on OpenShift every pod keeps to the rules of the restricted-v2 SCC', async () => {
  const values = {
    apps: { extraCAs: { configMap: 'ours' } },
    webhook: { certManager: { enabled: true } },
  };
  const all = Object.values(await pods(values, openShift));
  expect(all).toHaveLength(5);
  for (const pod of all) {
    // The SCC assigns the user, fsGroup and SELinux level, and refuses those outside its ranges.
    expect(pod.spec.securityContext).toEqual({
      runAsNonRoot: true,
      seccompProfile: { type: 'RuntimeDefault' },
    });
    expect(JSON.stringify(pod)).not.toMatch(/"host(Network|PID|IPC|Port)"/);
    for (const { name, ...source } of pod.spec.volumes) {
      expect(Object.keys(source).join(), name).toMatch(/^(emptyDir|projected|secret)$/);
    }
    for (const { securityContext } of containersOf(pod)) {
      expect(securityContext).toEqual({
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ['ALL'] },
      });
    }
  }
});

test('Valkey is not root elsewhere, and keeps a user that was chosen for it', async () => {
  const userOf = async (...args) => (await pods(...args)).valkey.spec.securityContext.runAsUser;
  expect(await userOf({})).toBe(999);
  expect(await userOf({ valkey: { runAsUser: 1_000_650_000 } }, openShift)).toBe(1_000_650_000);
});
