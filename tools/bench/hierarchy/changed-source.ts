import { ConfigMap, KubeClient } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import pMap from 'p-map';
import { sandboxRoot } from '../../../apps/cli/src/sandbox/index.ts';
import { percentile, type Figure } from '../report.ts';
import { app, type Rig } from './rig.ts';

const rounds = ['a', 'b', 'c'];
const account = `coppice-${app}`;

/** How long an edit of the root's ConfigMap takes to reach every namespace. It stops the watcher. */
export async function changedSource(rig: Rig): Promise<Figure[]> {
  const source = { ...ConfigMap, metadata: { namespace: sandboxRoot, name: 'inherited' } };
  const times: number[] = [];
  for (const key of rounds) {
    await rig.settled();
    times.push(await rig.timeUntilAllChange(() => rig.client.patch(source, { data: { key } })));
  }

  // The floor is the watcher's own writes: its account, its objects, as many at once.
  await rig.sandbox.stopApp(app);
  const { kubeconfig } = await rig.sandbox.plane.serviceAccount('coppice-system', account);
  await using direct = await KubeClient.connect({ kubeconfig, env: {}, fieldManager: account });
  const floors: number[] = [];
  for (const key of rounds) {
    const { items } = await rig.client.list(ConfigMap, { labelSelector: hnc.labels.inheritedFrom });
    const write = ({ metadata: { managedFields, ...metadata }, ...copy }: ConfigMap) =>
      direct.update({ ...copy, metadata, data: { key: `direct-${key}` } });
    floors.push(await rig.timeUntilAllChange(() => pMap(items, write, { concurrency: 16 })));
  }
  const [time, least] = [percentile(times, 0.5), percentile(floors, 0.5)];
  return [
    { name: 'Floor for a changed source, median', value: least / 1000, unit: 's' },
    { name: 'A changed source reaches every leaf, median', value: time / 1000, unit: 's' },
    { name: 'A changed source over the floor', value: time / least, unit: '×', atMost: 1.5 },
  ];
}
