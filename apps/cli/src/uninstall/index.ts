import { sleep, systemClock } from '#base';
import {
  CustomResourceDefinition,
  keyOf,
  MutatingWebhookConfiguration,
  Pod,
  RoleBinding,
  ValidatingAdmissionPolicyBinding,
  ValidatingWebhookConfiguration,
  type Deployment,
  type KindRef,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { hnc, HierarchyConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { asText } from '../output.ts';
import { appSelector, isFollowMode, listApps, partOf, workloadNames } from '../release.ts';
import { findEnforcement, removeEnforcement } from './budgets.ts';
import { findGrants, releaseGrants } from './grants.ts';
import { findHookObjects } from './hook-objects.ts';
import { dropFinalizers, forEachObject } from './objects.ts';

export interface UninstallOptions {
  /** The release's namespace. */
  namespace: string;
  /** Changes nothing, and reports each object that would be changed. */
  dryRun?: boolean;
  /** Also deletes what an earlier `helm uninstall` has left. The hook itself must not. */
  removeHook?: boolean;
  /** Called with a line after each step. */
  report: (line: string) => void;
}

interface Step {
  /** What follows "Removed" or "Would remove". */
  what: string;
  objects: KubeObject[];
  perform(): Promise<unknown>;
}

const stopTimeoutMs = 180_000;

/**
 * Stops the apps, then removes the admission rules, RoleBindings, ResourceQuotas and finalizers that
 * would do harm without them. Namespaces, copies, budgets and CRDs stay. Throws if Coppice is in
 * another namespace, a pod does not stop, or an object cannot be changed. It can be run again, even
 * after the release is gone.
 */
export async function uninstall(client: KubeClient, options: UninstallOptions): Promise<void> {
  const { namespace, dryRun, report } = options;
  function announce(heading: string, objects: KubeObject[]) {
    report(objects.length > 0 ? `${heading}:` : `${heading}: there are none.`);
    for (const { kind, metadata } of objects) report(`  ${kind} ${asText(keyOf(metadata))}`);
  }

  const deployments = await findApps(client, namespace);
  const managed = await managesHierarchy(client, deployments);
  if (dryRun) announce('Would stop the apps', deployments);
  else {
    await stopApps(client, namespace, deployments);
    report('Stopped the apps.');
  }
  for await (const step of removals(client, options, managed)) {
    if (dryRun) announce(`Would remove ${step.what}`, step.objects);
    else {
      await step.perform();
      report(`Removed ${step.what} (${step.objects.length}).`);
    }
  }
}

/** The steps in order. Each reads its objects only once the one before it is done. */
async function* removals(
  client: KubeClient,
  { namespace, removeHook }: UninstallOptions,
  managed: boolean,
): AsyncGenerator<Step> {
  async function listAll(kinds: KindRef<KubeObject>[], labelSelector?: string) {
    const lists = await Promise.all(kinds.map((kind) => client.list(kind, { labelSelector })));
    return lists.flatMap(({ items }) => items);
  }
  const deletion = (what: string, objects: KubeObject[]): Step => ({
    what,
    objects,
    perform: () => forEachObject(objects, (object) => client.delete(object)),
  });

  const admission = [
    MutatingWebhookConfiguration,
    ValidatingWebhookConfiguration,
    ValidatingAdmissionPolicyBinding,
  ];
  const rules = await listAll(admission, `${partOf}=coppice`);
  yield deletion('the webhooks and the admission policies', rules);

  const { scopes, bindings } = await findGrants(client);
  const objects = [...scopes, ...bindings];
  yield { what: 'the grants to operators', objects, perform: () => releaseGrants(client) };

  // An HNC that is being followed removes its own copies, and needs its own finalizers.
  if (managed) {
    const enforcement = await findEnforcement(client, namespace);
    yield {
      what: 'the ResourceQuotas, ledgers and status of budgets',
      objects: [...enforcement.made, ...enforcement.counted],
      perform: () => removeEnforcement(client, enforcement),
    };

    const own = (await client.list(RoleBinding)).items.filter((b) => isOwnGrant(b, namespace));
    yield deletion('the grants to Coppice itself', own);

    const names: string[] = Object.values(hnc.finalizers);
    const held = (await listAll([SubnamespaceAnchor, HierarchyConfiguration])).filter(
      ({ metadata }) => metadata.finalizers?.some((name) => names.includes(name)),
    );
    yield {
      what: 'the finalizers from anchors and hierarchies',
      objects: held,
      perform: () => forEachObject(held, (object) => dropFinalizers(client, object, names)),
    };
  }

  const left = removeHook ? await findHookObjects(client, namespace) : [];
  if (left.length > 0) yield deletion('the Job and the account of an earlier helm uninstall', left);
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
