import { untilAborted } from '#base';
import { Job, messageOf, Secret, type KubeClient } from 'coppice/kube';
import { listApps } from '../release.ts';
import { findHookObjects, linkHookObjects } from './hook-objects.ts';
import { uninstall } from './index.ts';
import { forEachObject } from './objects.ts';

export interface HookOptions {
  /** The release's namespace. */
  namespace: string;
  release: string;
  report: (line: string) => void;
  /** Ends the uninstall early, as when the pod is stopped. */
  signal: AbortSignal;
}

/**
 * The chart's pre-delete hook. However it ends, it then gives up its account's rights, because Helm
 * may no longer be there to delete them. Throws if the uninstall fails or is stopped, or if it
 * cannot tell whether one is under way.
 */
export async function runHook(client: KubeClient, options: HookOptions): Promise<void> {
  const { namespace, release, report, signal } = options;
  const objects = await findHookObjects(client, namespace);
  async function work() {
    await linkHookObjects(client, objects);
    const job = objects.find(({ kind }) => kind === Job.kind);
    const writers = job?.metadata.managedFields ?? [];
    const madeByHelm = writers.some(({ manager = '' }) => /helm/i.test(manager));
    if (await isBeingUninstalled(client, options, madeByHelm)) {
      await uninstall(client, { namespace, report });
    } else report(`Helm is not uninstalling ${release}, so nothing was done.`);
  }
  async function stopped() {
    await untilAborted(signal);
    throw new Error('the uninstall was stopped before it ended; run it again');
  }
  try {
    await Promise.race([work(), stopped()]);
  } finally {
    const bindings = objects.filter(({ kind }) => kind === 'ClusterRoleBinding');
    await forEachObject(bindings, (binding) => client.delete(binding)).catch((error: unknown) =>
      report(`The hook's rights are not removed: ${messageOf(error)}`),
    );
  }
}

/**
 * `helm template | kubectl apply` creates the hook's Job too, at install time. Helm's record of the
 * release tells the two apart, but Flux keeps that beside the HelmRelease, and other storage drivers
 * elsewhere. Then the sign is that Helm both installed the apps and made the Job, which it does only
 * to uninstall. Throws if the signs disagree.
 */
async function isBeingUninstalled(
  client: KubeClient,
  { namespace, release }: HookOptions,
  madeByHelm: boolean,
): Promise<boolean> {
  const labelSelector = { matchLabels: { owner: 'helm', name: release } };
  const records = await client.list(Secret, { namespace, labelSelector, metadataOnly: true });
  if (records.items.some(({ metadata }) => metadata.labels?.status === 'uninstalling')) return true;

  const recordIsElsewhere =
    records.items.length === 0 &&
    (await listApps(client, namespace)).every(
      ({ metadata }) => metadata.annotations?.['meta.helm.sh/release-name'] === release,
    );
  if (recordIsElsewhere === madeByHelm) return madeByHelm;
  throw new Error(
    `cannot tell whether Helm is uninstalling ${release}, so nothing was done. If it is, run ` +
      `"coppice uninstall --yes -n ${namespace}", and uninstall the release without hooks`,
  );
}
