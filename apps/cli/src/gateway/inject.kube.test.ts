import { Namespace } from 'coppice/kube';
import { sharedControlPlane } from 'coppice/testing';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { inject } from './inject.ts';
import { everyWorkload } from './operator.fixture.ts';
import { accountPath } from './sidecar.ts';

const plane = await sharedControlPlane();
const namespace = await plane.createNamespace('inject');
await plane.serviceAccount(namespace, 'default');
const levels = ['enforce', 'warn'].map((mode) => [
  `pod-security.kubernetes.io/${mode}`,
  'restricted',
]);
await plane.client.patch(
  { ...Namespace, metadata: { name: namespace } },
  { metadata: { labels: Object.fromEntries(levels) } },
);

// Nothing is set for the whole pod, so the gateway's container must meet the level by itself.
const securityContext = {
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};
const spec = { containers: [{ name: 'main', image: 'main', securityContext }] };
const injected = (objects) => {
  const text = objects.map((it) => stringify(it)).join('---\n');
  return inject([{ name: 'a.yaml', text }], { scope: 'ops' }).text;
};
const create = (input) =>
  plane.kubectl(
    ['create', '-n', namespace, '--dry-run=server', '--warnings-as-errors', '-oyaml', '-f-'],
    { input },
  );

test('every kind of workload is admitted at the restricted level, with no warning', async () => {
  const unsafe = { containers: [{ name: 'main', image: 'main' }] };
  await expect
    .poll(() => create(injected(everyWorkload(unsafe).slice(0, 1))).catch(String))
    .toContain('violates PodSecurity');
  expect(parseAllDocuments(await create(injected(everyWorkload(spec))))).toHaveLength(9);
});

test('Kubernetes mounts the real account in the gateway alone', async () => {
  const pod = parse(await create(injected(everyWorkload(spec).slice(0, 1)))).spec;
  const accountsOf = ({ volumeMounts }) =>
    volumeMounts.filter(({ mountPath }) => mountPath === accountPath).map(({ name }) => name);
  expect(accountsOf(pod.initContainers[0])).toEqual([expect.stringMatching(/^kube-api-access-/)]);
  expect(accountsOf(pod.containers[0])).toEqual(['coppice-gateway-account']);
});
