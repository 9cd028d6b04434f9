import { randomUUID } from 'node:crypto';
import {
  CustomResourceDefinition,
  messageOf,
  ValidatingWebhookConfiguration,
  type KubeClient,
} from 'coppice/kube';
import { hnc, SubnamespaceAnchor } from 'coppice/tenancy';
import { isAllowed } from '../access.ts';
import { isFollowing, listApps, releaseSettings, workloadNames } from '../release.ts';
import { fault, pass, type Verdict } from './finding.ts';

const reinstall = 'run helm upgrade, which puts back what the chart installs';

export async function checkCrds(client: KubeClient): Promise<Verdict> {
  const names = [
    ...['operatorscopes', 'healthchecks'].map((plural) => `${plural}.coppice.dev`),
    ...['subnamespaceanchors', 'hierarchyconfigurations'].map((plural) => `${plural}.${hnc.group}`),
  ];
  const missing: string[] = [];
  for (const name of names) {
    const { conditions = [] } =
      (await client.find(CustomResourceDefinition, { name }))?.status ?? {};
    if (!conditions.some((c) => c.type === 'Established' && c.status === 'True'))
      missing.push(name);
  }
  return missing.length === 0
    ? pass(`${names.length} are served`)
    : fault(`not served: ${missing.join(', ')}`, `${reinstall}; in follow mode, install HNC too`);
}

export async function checkApps(client: KubeClient, namespace: string): Promise<Verdict> {
  const apps = await listApps(client, namespace);
  const missing = workloadNames.find((name) => !apps.some((app) => app.metadata.name === name));
  if (missing) return fault(`${namespace} has no Deployment ${missing}`, reinstall);
  const counts = apps.map(({ metadata, spec, status }) => ({
    name: metadata.name,
    ready: status?.readyReplicas ?? 0,
    wanted: spec?.replicas ?? 0,
  }));
  const detail = counts.map(({ name, ready, wanted }) => `${name} ${ready}/${wanted}`).join(', ');
  const short = counts.find(({ ready, wanted }) => ready < wanted);
  return short
    ? fault(detail, `see why with: kubectl -n ${namespace} logs deployment/${short.name}`)
    : pass(detail);
}

export async function checkRights(client: KubeClient, namespace: string): Promise<Verdict> {
  const { roots } = await releaseSettings(client, namespace);
  const needs = [
    {
      name: 'coppice-hierarchy-watcher',
      verb: 'list',
      group: hnc.group,
      resource: 'hierarchyconfigurations',
    },
    {
      name: 'coppice-scope-controller',
      verb: 'create',
      group: 'rbac.authorization.k8s.io',
      resource: 'rolebindings',
    },
    {
      name: 'coppice-health-observer',
      verb: 'list',
      group: 'coppice.dev',
      resource: 'healthchecks',
    },
  ];
  for (const { name, ...action } of needs) {
    const account = { namespace, name };
    for (const root of roots) {
      if (await isAllowed(client, { ...action, namespace: root }, account)) continue;
      return fault(`${name} may not ${action.verb} ${action.resource} in ${root}`, reinstall);
    }
    if (await isAllowed(client, { verb: 'list', resource: 'secrets' }, account)) {
      return fault(
        `${name} may list every Secret in the cluster`,
        'delete the ClusterRoleBinding that allows it; the chart has none',
      );
    }
  }
  return pass(
    `each app has its rights in every root (${roots.length}), and cannot list all Secrets`,
  );
}

/** Has the API server call the webhook, for an anchor that it then does not store. */
export async function checkWebhook(client: KubeClient, namespace: string): Promise<Verdict> {
  if (isFollowing(await listApps(client, namespace))) return pass('follow mode has none');
  const name = 'coppice-hierarchy';
  if (!(await client.find(ValidatingWebhookConfiguration, { name }))) {
    return fault(`there is no ValidatingWebhookConfiguration ${name}`, reinstall);
  }
  const [root] = (await releaseSettings(client, namespace)).roots;
  if (!root) return fault('there is no root to try it in', 'name a namespace in hierarchy.roots');
  const { apiVersion, kind } = SubnamespaceAnchor;
  const metadata = { namespace: root, name: `doctor-${randomUUID()}` };
  try {
    await client.create({ apiVersion, kind, metadata }, { dryRun: true });
    return pass(`it admits an anchor in ${root}`);
  } catch (error) {
    if (!messageOf(error).includes('failed calling webhook')) throw error;
    return fault(
      messageOf(error),
      'see that coppice-hierarchy-watcher is ready, and that the API server can reach its port 9443',
    );
  }
}
