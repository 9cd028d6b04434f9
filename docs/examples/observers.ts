import { Operator } from 'coppice/controller';
import { defineKind } from 'coppice/kube';
import { envScope, Observers } from 'coppice/sources';
import * as z from 'zod';

const Cluster = defineKind({
  group: 'search.example.com',
  version: 'v1',
  kind: 'Cluster',
  plural: 'clusters',
  spec: z.object({ nodes: z.int() }),
  status: z.object({ leader: z.string().optional() }),
});
const Health = z.object({ leader: z.string(), pendingTasks: z.number() });

const clusters = new Observers({
  name: 'search-operator.clusters',
  kind: Cluster,
  async run({ url }: { url: string }, { signal }) {
    const response = await fetch(url, { signal, redirect: 'error' });
    return Health.parse(await response.json());
  },
  same: (previous, current) => previous.value?.leader === current.value?.leader,
});

await new Operator({ name: 'search-operator', scope: envScope() })
  .controller(Cluster, {
    sources: [clusters.source],
    async reconcile(cluster, { tenant, signal, setStatus }) {
      const { name, namespace = '' } = cluster.metadata;
      const url = `http://${name}.${namespace}.svc:9200/_cluster/health`;
      const { value } = await clusters.observe(cluster, { url }, { tenant, signal });
      setStatus({ leader: value?.leader });
    },
  })
  .readyWhen(clusters.problem)
  .run();
