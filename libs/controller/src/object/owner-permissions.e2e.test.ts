import { ConfigMap, KubeClient, Secret } from 'coppice/kube';
import { startControlPlane, until } from 'coppice/testing';
import { afterAll, test } from 'vitest';

// As on OpenShift, blocking an owner's deletion takes a right on its finalizers.
const plane = await startControlPlane({
  audit: false,
  apiServerArgs: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
});
afterAll(() => plane[Symbol.asyncDispose]());

test.concurrent.for([
  { resources: ['configmaps', 'secrets'], blockOwnerDeletion: undefined },
  { resources: ['configmaps', 'secrets', 'secrets/finalizers'], blockOwnerDeletion: true },
])(
  'with rights on $resources, owned writes succeed and blockOwnerDeletion is $blockOwnerDeletion',
  async ({ resources, blockOwnerDeletion }, { expect }) => {
    const namespace = await plane.createNamespace('owners');
    const metadata = { namespace, name: 'owner' };
    const account = await plane.serviceAccount(namespace, 'operator');
    const apiGroup = 'rbac.authorization.k8s.io';
    const rbac = { apiVersion: `${apiGroup}/v1`, metadata };
    const rules = [{ apiGroups: [''], resources, verbs: ['*'] }];
    await plane.client.create({ ...rbac, kind: 'Role', rules });
    await plane.client.create({
      ...rbac,
      kind: 'RoleBinding',
      roleRef: { apiGroup, kind: 'Role', name: metadata.name },
      subjects: [{ kind: 'User', name: account.username }],
    });
    await using client = await KubeClient.connect(account);
    const owner = await until('the grant', () => client.create({ ...Secret, metadata }));
    const map = (name, data = {}) => ({ ...ConfigMap, metadata: { namespace, name }, data });
    await client.create(map('adopted'));

    const written = [
      await client.create(map('created'), { owner }),
      await client.apply(map('applied'), { owner }),
      await client.apply(map('applied', { again: 'yes' }), { owner }),
      await client.apply(map('adopted'), { owner, adopt: true }),
    ];
    const { apiVersion, kind } = owner;
    const reference = {
      apiVersion,
      kind,
      name: 'owner',
      uid: owner.metadata.uid,
      controller: true,
    };
    for (const { metadata } of written)
      expect(metadata.ownerReferences).toEqual([{ ...reference, blockOwnerDeletion }]);
  },
);
