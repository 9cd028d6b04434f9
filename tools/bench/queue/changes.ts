import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap } from 'coppice/kube';
import { until } from 'coppice/testing';
import type { Sandbox } from '../../../apps/cli/src/sandbox/index.ts';
import type { Figure } from '../report.ts';
import { startReplicas } from './replicas.ts';

const objects = 50;
const rounds = 6;

/** How many reconciles one change costs, through real operators on the real API server. */
export async function reconcilesPerChange(sandbox: Sandbox): Promise<Figure[]> {
  return [
    { name: 'Reconciles a change, 1 replica', value: await measure(sandbox, 1) },
    { name: 'Reconciles a change, 3 replicas', value: await measure(sandbox, 3), atMost: 1.2 },
  ];
}

/** An object changes again only long after its last change, so that no two changes are merged. */
async function measure({ plane, redisUrls }: Sandbox, count: number): Promise<number> {
  const namespace = await plane.createNamespace('changes');
  const env = {
    KUBECONFIG: plane.kubeconfig,
    POD_NAMESPACE: 'bundles-system',
    REDIS_URL: redisUrls.operator,
    METRICS_ADDRESS: 'off',
    LOG_LEVEL: 'warn',
  };
  using replicas = await startReplicas(count, { role: 'operator', name: namespace, env });
  const { apiVersion, kind } = ConfigMap;
  const reconciles = () => replicas.starts.filter(({ key }) => key.includes('/object-')).length;
  const changeAll = async (round: number) => {
    const before = reconciles();
    for (let n = 0; n < objects; n++) {
      const metadata = { namespace, name: `object-${n}` };
      await plane.client.apply({ apiVersion, kind, metadata, data: { round: String(round) } });
    }
    await until('the reconciles', () => reconciles() >= before + objects);
    await sleep(500);
  };
  await changeAll(0);
  const before = reconciles();
  for (let round = 1; round <= rounds; round++) await changeAll(round);
  return (reconciles() - before) / (objects * rounds);
}
