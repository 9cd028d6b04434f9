import { ignoring } from '#base';
import {
  Lease,
  ResourceQuota,
  UnknownKindError,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { HierarchicalResourceQuota, hnc } from 'coppice/tenancy';
import { forEachObject } from './objects.ts';

/** What the hierarchy watcher keeps for budgets, and would leave frozen. */
export interface Enforcement {
  /** Its ResourceQuotas and its ledgers. */
  readonly made: KubeObject[];
  /** The budgets that have a status. */
  readonly counted: KubeObject[];
}

/** `namespace` is the release's. A ResourceQuota that HNC made, and Coppice never took over, is not its own. */
export async function findEnforcement(client: KubeClient, namespace: string): Promise<Enforcement> {
  const [quotas, ledgers, budgets] = await Promise.all([
    client.list(ResourceQuota, { labelSelector: `${hnc.labels.quota}=true` }),
    client.list(Lease, { namespace, labelSelector: 'coppice.dev/budget-ledger' }),
    client.list(HierarchicalResourceQuota).catch(ignoring(UnknownKindError)),
  ]);
  const own = quotas.items.filter(
    ({ metadata: { name, annotations = {} } }) =>
      name.startsWith(hnc.quotaName) && hnc.annotations.budgets in annotations,
  );
  return {
    made: [...own, ...ledgers.items],
    counted: budgets?.items.filter(({ status }) => status) ?? [],
  };
}

/** The budgets stay, without a status that would say that they are still counted. */
export async function removeEnforcement(client: KubeClient, { made, counted }: Enforcement) {
  await forEachObject(made, (object) => client.delete(object));
  await forEachObject(counted, (budget) => client.patch(budget, { status: null }));
}
