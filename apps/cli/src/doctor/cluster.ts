import { CustomResourceDefinition, Node, type KubeClient } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { isAllowed } from '../access.ts';
import { platformApps } from '../installation.ts';
import { listApps, releaseSettings, workloadNames } from '../release.ts';
import { fault, pass, reinstall, type CheckResult } from './finding.ts';

export async function checkCrds(client: KubeClient): Promise<CheckResult> {
  const names = [
    ...['operatorscopes', 'operatorscopeslices', 'healthchecks'].map(
      (plural) => `${plural}.coppice.dev`,
    ),
    ...['subnamespaceanchors', 'hierarchyconfigurations', 'hncconfigurations'].map(
      (plural) => `${plural}.${hnc.group}`,
    ),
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

export async function checkApps(client: KubeClient, namespace: string): Promise<CheckResult> {
  const apps = await listApps(client, namespace);
  const missing = workloadNames.find((name) => !apps.some((app) => app.metadata.name === name));
  if (missing) return fault(`${namespace} has no Deployment ${missing}`, reinstall);
  const counts = apps.map(({ metadata, spec, status }) => ({
    name: metadata.name,
    ready: status?.readyReplicas ?? 0,
    wanted: spec?.replicas ?? 0,
  }));
  const detail = counts.map(({ name, ready, wanted }) => `${name} ${ready}/${wanted}`).join(', ');
  const notReady = counts.find(({ ready, wanted }) => ready < wanted);
  if (notReady) {
    return fault(detail, `see why with: kubectl -n ${namespace} logs deployment/${notReady.name}`);
  }
  if (counts.every(({ wanted }) => wanted > 0)) return pass(detail);
  const nodes = await client.list(Node, { limit: 1, metadataOnly: true });
  return nodes.items.length === 0
    ? pass('scaled to zero, on a cluster with no nodes such as the sandbox')
    : fault(detail, `scale each up, or ${reinstall}`);
}

/** For each app, one right that it needs in every root. */
const essentialRights = {
  'hierarchy-watcher': { verb: 'list', group: hnc.group, resource: 'hierarchyconfigurations' },
  'scope-controller': {
    verb: 'create',
    group: 'rbac.authorization.k8s.io',
    resource: 'rolebindings',
  },
  'health-observer': { verb: 'list', group: 'coppice.dev', resource: 'healthchecks' },
};

/** Checks that each app has its rights in the roots, and no cluster-wide read of Secrets. */
export async function checkRights(client: KubeClient, namespace: string): Promise<CheckResult> {
  const { roots } = await releaseSettings(client, namespace);
  for (const app of platformApps) {
    const [name, action] = [`coppice-${app}`, essentialRights[app]];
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
