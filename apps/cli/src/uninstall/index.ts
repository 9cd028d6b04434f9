import { sleep, systemClock } from '#base';
import {
  CustomResourceDefinition,
  type Deployment,
  Pod,
  RoleBinding,
  Secret,
  ValidatingWebhookConfiguration,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { hnc, HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import {
  appSelector,
  isFollowMode,
  listApps,
  partOf,
  PolicyBinding,
  workloadNames,
} from '../release.ts';
import { releaseGrants } from './grants.ts';
import { dropFinalizers, forEachObject } from './objects.ts';

export { removeHook } from './hook.ts';

export interface UninstallOptions {
  /** The release's namespace. */
  namespace: string;
  /** Called with a sentence after each step. */
  report: (done: string) => void;
}

const releaseSelector = `${partOf}=coppice`;
const stopTimeoutMs = 180_000;

/** Whether Helm's record of the release, in its Secrets, says that an uninstall is under way. */
export async function isBeingUninstalled(client: KubeClient, namespace: string, release: string) {
  const labelSelector = { matchLabels: { owner: 'helm', name: release, status: 'uninstalling' } };
  const { items } = await client.list(Secret, { namespace, labelSelector, metadataOnly: true });
  return items.length > 0;
}

/**
 * Stops the apps, then removes the admission rules, RoleBindings and finalizers that would do harm
 * without them. Namespaces, copies and CRDs stay. Throws if Coppice is in another namespace, a pod
 * does not stop, or an object cannot be changed. It can be run again, even after the release is gone.
 */
export async function uninstall(client: KubeClient, options: UninstallOptions): Promise<void> {
  const { namespace, report } = options;
  const deployments = await findApps(client, namespace);
  const managed = await managesHierarchy(client, deployments);
  await stopApps(client, namespace, deployments);
  report('Stopped the apps.');

  for (const kind of [ValidatingWebhookConfiguration, PolicyBinding]) {
    const { items } = await client.list(kind, { labelSelector: releaseSelector });
    await forEachObject(items, (object) => client.delete(object));
  }
  report('Removed the webhooks and the admission policies.');

  const { bindings } = await releaseGrants(client);
  report(`Removed ${bindings} grants to operators.`);
  // An HNC that is being followed removes its own copies, and needs its own finalizers.
  if (!managed) return;

  const own = (await client.list(RoleBinding)).items.filter((b) => isOwnGrant(b, namespace));
  await forEachObject(own, (binding) => client.delete(binding));
  report(`Removed ${own.length} grants to Coppice itself.`);

  for (const kind of [SubnamespaceAnchor, HierarchyConfiguration]) {
    const { items } = await client.list<KubeObject>(kind);
    await forEachObject(items, (item) =>
      dropFinalizers(client, item, Object.values(hnc.finalizers)),
    );
  }
  report('Removed the finalizers from anchors and hierarchies.');
}

/** Throws if the apps are in another namespace, where they would run on without admission rules. */
async function findApps(client: KubeClient, namespace: string): Promise<Deployment[]> {
  const apps = await listApps(client, namespace);
  if (apps.length > 0) return apps;
  const actual = (await listApps(client))[0]?.metadata.namespace;
  if (actual === undefined) return [];
  throw new Error(`Coppice is installed in "${actual}", not in "${namespace}"; name it with -n`);
}

async function managesHierarchy(client: KubeClient, deployments: Deployment[]): Promise<boolean> {
  if (isFollowMode(deployments)) return false;
  const name = 'subnamespaceanchors.hnc.x-k8s.io';
  const crd = await client.find(CustomResourceDefinition, { name }, { metadataOnly: true });
  return crd?.metadata.labels?.[partOf] === 'coppice';
}

async function stopApps(client: KubeClient, namespace: string, deployments: Deployment[]) {
  await forEachObject(deployments, (app) => client.patch(app, { spec: { replicas: 0 } }));
  const deadline = systemClock.now() + stopTimeoutMs;
  for (;;) {
    const { items } = await client.list(Pod, { namespace, labelSelector: appSelector });
    const pod = items.find(({ status }) => !['Succeeded', 'Failed'].includes(status?.phase ?? ''));
    if (!pod) return;
    if (systemClock.now() > deadline) {
      throw new Error(`the pod ${pod.metadata.name} has not stopped; is something scaling it up?`);
    }
    await sleep(systemClock, 500);
  }
}

/** Whether this is a binding that gives an app its rights inside the trees, or a copy of one. */
function isOwnGrant({ metadata, subjects = [] }: RoleBinding, namespace: string): boolean {
  return (
    workloadNames.includes(metadata.name) &&
    subjects.length > 0 &&
    subjects.every((subject) => subject.name === metadata.name && subject.namespace === namespace)
  );
}
