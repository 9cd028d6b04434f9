import type { Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { ResourceQuota } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';

/** The ResourceQuotas of budgets as they are stored, for any replica to check a charge against. */
export class StoredQuotas {
  readonly #client: Runtime['client'];
  readonly #unscoped: Informer<ResourceQuota>;

  constructor({ cache, client }: Runtime) {
    this.#client = client;
    // The label keeps this watch apart from the leader's, which must list anew in each term.
    const labelSelector = `${hnc.labels.quota}=true`;
    const fieldSelector = `metadata.name=${hnc.quotaName}`;
    this.#unscoped = cache.watch(ResourceQuota, { labelSelector, fieldSelector });
  }

  /** The stored quota, if `claimed` has its uid and its version. Only its readers know the uid. */
  async confirm(claimed: ResourceQuota, signal: AbortSignal): Promise<ResourceQuota | undefined> {
    const { namespace, name, uid, resourceVersion: version } = claimed.metadata;
    const stored = await (name === hnc.quotaName
      ? this.#unscoped.getFresh({ namespace, name }, { version, waitMs: 20, signal })
      : this.#client.find(ResourceQuota, { namespace, name }, { signal }));
    const isSame = stored?.metadata.uid === uid && stored?.metadata.resourceVersion === version;
    return isSame ? stored : undefined;
  }
}
