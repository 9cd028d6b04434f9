import { ConfigMap } from 'coppice/kube';
import { generationChanged } from 'coppice/sources';
import { until } from 'coppice/testing';
import { admin, Chore, chore, plane, read, setUp } from '../operator.fixture.ts';

export const map = (name, data = { a: '1' }) => ({ ...ConfigMap, metadata: { name }, data });

/** One Chore, and an operator that reconciles it with `world.reconcile`, which a test can replace. */
export async function startWorld(reconcile, { redis = false, controller = {}, prepare } = {}) {
  const it = await setUp({ redis });
  const { namespace } = it;
  await prepare?.(it);
  const owner = await admin.create(chore(namespace, 'owner'));
  const world = {
    ...it,
    owner,
    reconcile,
    /** The `spec.n` of each run that has been through the author's function. */
    runs: [],
    launch: (options) =>
      it.control(
        {
          when: generationChanged,
          ...controller,
          async reconcile(object, context) {
            try {
              return await world.reconcile(object, context);
            } finally {
              world.runs.push(object.spec.n);
            }
          },
        },
        options,
      ),
    find: (name, kind = ConfigMap) => admin.find(kind, { namespace, name }),
    names: async () =>
      (await admin.list(ConfigMap, { namespace })).items
        .map(({ metadata }) => metadata.name)
        .filter((name) => name !== 'kube-root-ca.crt'),
    condition: async () => (await read(owner)).status?.conditions?.find((c) => c.type === 'Ready'),
    /** Changes the Chore twice, and so returns only after a whole run of the present code has ended. */
    async runWhole() {
      for (let step = 0; step < 2; step++) {
        const n = 100 + world.runs.length * 2 + step;
        await admin.patch({ ...Chore, metadata: owner.metadata }, { spec: { n } });
        await until(`a run at ${n}`, () => world.runs.includes(n));
      }
    },
    /** The operator's requests in the namespace, other than watches. */
    async requests() {
      const events = await plane.auditEvents({ user: it.account.username });
      return events
        .filter(({ verb, objectRef }) => verb !== 'watch' && objectRef?.namespace === namespace)
        .map(({ verb, objectRef }) => `${verb} ${objectRef.resource} ${objectRef.name ?? ''}`);
    },
  };
  world.replica = await world.launch();
  return world;
}
