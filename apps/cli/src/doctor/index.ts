import { ignoring } from '#base';
import { UnknownKindError, type KubeClient } from 'coppice/kube';
import { hnc, HNCConfiguration } from 'coppice/tenancy';
import { connect } from '../cluster.ts';
import { reachRedis, type RedisFlags } from '../queues/redis.ts';
import { isFollowMode, listApps } from '../release.ts';
import { readRedisSettings } from '../valkey/settings.ts';
import { checkPolicies, checkWebhook } from './admission.ts';
import { ClusterTrees } from './cluster-trees.ts';
import { checkApps, checkCrds, checkRights } from './cluster.ts';
import { checkVersion, orPass, pass, type CheckResult, type Finding } from './finding.ts';
import { readHierarchySettings } from './hierarchy-settings.ts';
import { checkRedisUsers } from './redis-users.ts';
import { checkRedis } from './redis.ts';
import { Report } from './report.ts';
import { trySubnamespaces } from './subnamespace.ts';
import { judgeConditions, judgeDropOuts, judgeOperatorNamespaces } from './trees.ts';

/** Checks an installation. Every write that it sends is a dry run or a review. */
export async function runChecks(flags: RedisFlags): Promise<Finding[]> {
  const report = new Report();
  report.findings.push({ check: 'Node', ...checkVersion('Node', process.version) });
  await using client = await connect(flags);
  if (!(await report.addKubernetes(client))) return report.findings;

  const { namespace } = flags;
  const asAdmin = 'run this as a cluster admin, with -n if Coppice is in another namespace';
  await report.add('CRDs', () => checkCrds(client), asAdmin);
  await report.add('Apps', () => checkApps(client, namespace), asAdmin);
  await report.add('Rights', () => checkRights(client, namespace), asAdmin);
  await report.add('Policies', () => checkPolicies(client, namespace), asAdmin);
  await report.add('Webhook', () => checkWebhook(client, namespace), asAdmin);

  const trees = readTrees(client, namespace);
  await report.add('Trees', async () => checkTrees(client, namespace, await trees), asAdmin);
  await report.add(
    'Dry run',
    async () => {
      const { all, isFollowed } = await trees;
      return isFollowed ? pass('HNC makes the subnamespaces') : trySubnamespaces(flags, all);
    },
    asAdmin,
  );

  await report.add('Users', () => checkRedisUsers(client, namespace), asAdmin);
  await report.add(
    'Redis',
    async () => {
      await using reached = await reachRedis(flags);
      return await checkRedis(reached.redis);
    },
    "see that Redis is up, and that the Secret's platform-url is right",
  );
  return report.findings;
}

async function readTrees(client: KubeClient, namespace: string) {
  const all = await ClusterTrees.read(client, await readHierarchySettings(client, namespace));
  return { all, isFollowed: isFollowMode(await listApps(client, namespace)) };
}

async function checkTrees(
  client: KubeClient,
  namespace: string,
  { all, isFollowed }: { all: ClusterTrees; isFollowed: boolean },
): Promise<CheckResult[]> {
  const { operatorNamespaces } = await readRedisSettings(client, namespace);
  // A missing CRD is a finding of its own.
  const config = await client
    .find(HNCConfiguration, { name: hnc.configName })
    .catch(ignoring(UnknownKindError));
  // HNC cuts a halted namespace's tree labels short, so they do not say whether it was followed.
  const names = isFollowed ? [...all.namespaces.keys()] : all.members();
  const faults = [
    // HNC manages the trees that are not followed.
    ...(isFollowed ? [] : judgeDropOuts(all)),
    ...judgeOperatorNamespaces(all, [namespace, ...operatorNamespaces]),
    ...judgeConditions(all, names, config),
  ];
  return orPass(faults, `namespaces that take part: ${all.members().length}, with no condition`);
}
