import { Operator } from 'coppice/controller';
import { ConfigMap, Pod, type KubeObject } from 'coppice/kube';
import { envScope, watches } from 'coppice/sources';

export const operator = new Operator({ name: 'pod-counter', scope: envScope() });

/** One key for each namespace: the ConfigMap that has its count. */
const countOf = ({ metadata }: KubeObject) => [
  { namespace: metadata.namespace, name: 'pod-count' },
];

operator.setup(({ cache }) => {
  const pods = cache.watch(Pod);
  const counts = cache.watch(ConfigMap, { fieldSelector: 'metadata.name=pod-count' });

  operator.keyedController({
    name: 'counts',
    sources: [
      watches(Pod, countOf),
      watches(ConfigMap, countOf, { fieldSelector: 'metadata.name=pod-count' }),
    ],
    keys: ({ namespace }) =>
      [pods, counts].flatMap((it) => it.list({ namespace, partial: true }).flatMap(countOf)),
    async reconcile(key, { client }) {
      const data = { pods: String(pods.list({ namespace: key.namespace }).length) };
      await client.apply({ ...ConfigMap, metadata: key, data });
    },
  });
});

if (import.meta.main) await operator.run();
