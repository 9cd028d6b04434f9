import assert from 'node:assert/strict';
import { ApiError, ConfigMap, ResourceQuota, RoleBinding } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { addSubnamespace, Anchor, applyBundle, Bundle } from '../e2e/tenant.fixture.ts';
import { grant } from '../hierarchy/cluster.fixture.ts';

export const rogue = 'rogue';
const namespace = `${rogue}-lab`;

/** A tenant's admin who does all the harm that its own rights allow. Nobody else may notice. */
export async function misbehave({ admin, churn, pick, tenantAdmin }) {
  await addSubnamespace(admin, 'tenants', rogue);
  await addSubnamespace(admin, rogue, namespace);
  churn.others.push(rogue, namespace);
  const client = await tenantAdmin(rogue);
  const some = (name) => ({ namespace, name: `${name}-${pick([1, 2, 3, 4, 5])}` });
  const anyBinding = async () => pick((await client.list(RoleBinding, { namespace })).items);
  let count = 0;
  const harmedCopies = [];
  async function harmBinding(act) {
    const binding = await anyBinding();
    await act(binding);
    if (binding.metadata.labels?.[hnc.labels.inheritedFrom])
      harmedCopies.push(binding.metadata.name);
  }

  const misdeeds = [
    // Reconciles that fail for ever.
    () => {
      const objects = [{ apiVersion: 'v1', kind: 'Service', metadata: { name: 'no-ports' } }];
      return client.apply({ ...Bundle, metadata: some('broken'), spec: { objects } });
    },
    // A flood of changes.
    () =>
      Promise.all(
        Array.from({ length: 10 }, () => applyBundle(client, some('busy'), { n: `${count++}` })),
      ),
    // Large objects of a kind that the operator watches.
    () => {
      const data = { filler: `${count++}`.padEnd(500_000) };
      return client.apply({ ...ConfigMap, metadata: some('large'), data });
    },
    // Attempts on what it inherits, and on the operators' grants.
    () => harmBinding((it) => client.delete(it)),
    async () => client.patch(await anyBinding(), { metadata: { finalizers: ['rogue.test/keep'] } }),
    () => harmBinding((it) => client.patch(it, { metadata: { labels: null } })),
    () => client.apply({ ...RoleBinding, metadata: some('own'), ...grant('view', 'friend') }),
    () => {
      const spec = { hard: { 'count/rolebindings.rbac.authorization.k8s.io': '0' } };
      return client.apply({ ...ResourceQuota, metadata: some('none'), spec });
    },
    // Another tenant's name.
    () => client.create({ ...Anchor, metadata: { namespace, name: `north-${churn.changes + 1}` } }),
  ];
  const answers = { allowed: 0, refused: 0 };
  return {
    step: () =>
      pick(misdeeds)().then(
        () => answers.allowed++,
        () => answers.refused++,
      ),
    async finish() {
      const labelSelector = hnc.labels.inheritedFrom;
      const [copy] = (await client.list(RoleBinding, { namespace, labelSelector })).items;
      await assert.rejects(client.delete(copy), ApiError);
      assert.deepEqual(harmedCopies, [], 'a tenant deleted or unmarked an inherited binding');
      assert(answers.allowed > 0, 'the misbehaving tenant could do nothing at all');
      return `The misbehaving tenant was allowed ${answers.allowed} acts and refused ${answers.refused}.`;
    },
  };
}
