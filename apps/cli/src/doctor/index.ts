import { messageOf } from 'coppice/kube';
import { connect } from '../cluster.ts';
import { asText } from '../output.ts';
import { reachRedis, type RedisFlags } from '../queues/redis.ts';
import { checkPolicies, checkWebhook } from './admission.ts';
import { checkApps, checkCrds, checkRights } from './cluster.ts';
import { checkVersion, fault, type Finding, type CheckResult } from './finding.ts';
import { checkRedisUsers } from './redis-users.ts';
import { checkRedis } from './redis.ts';

/** Runs the checks. One that throws is reported as a fault, and does not stop the others. */
export async function runChecks(flags: RedisFlags): Promise<Finding[]> {
  const findings: Finding[] = [{ check: 'Node', ...checkVersion('Node', process.version) }];
  async function add(check: string, run: () => Promise<CheckResult>, remedy: string) {
    const result = await run().catch((error: unknown) => fault(messageOf(error), remedy));
    findings.push({ check, ...result });
  }

  await using client = await connect(flags);
  const version = client.request({ path: '/version' }) as Promise<{ gitVersion: string }>;
  await add(
    'Kubernetes',
    async () => checkVersion('Kubernetes', (await version).gitVersion),
    'name a cluster that is up, with --kubeconfig or --context',
  );
  if (!(await version.catch(() => undefined))) return findings;

  const { namespace } = flags;
  const asAdmin = 'run this as a cluster admin, with -n if Coppice is in another namespace';
  await add('CRDs', () => checkCrds(client), asAdmin);
  await add('Apps', () => checkApps(client, namespace), asAdmin);
  await add('Rights', () => checkRights(client, namespace), asAdmin);
  await add('Policies', () => checkPolicies(client, namespace), asAdmin);
  await add('Webhook', () => checkWebhook(client, namespace), asAdmin);
  try {
    findings.push(...(await checkRedisUsers(client, namespace)));
  } catch (error) {
    findings.push({ check: 'Users', ...fault(messageOf(error), asAdmin) });
  }
  try {
    await using reached = await reachRedis(flags);
    findings.push(...(await checkRedis(reached.redis)));
  } catch (error) {
    const remedy = "see that Redis is up, and that the Secret's platform-url is right";
    findings.push({ check: 'Redis', ...fault(messageOf(error), remedy) });
  }
  return findings;
}

export function describeFindings(findings: Finding[]): string {
  return findings
    .flatMap(({ check, ok, detail, remedy }) => [
      `${ok ? 'ok   ' : 'FAULT'}  ${check.padEnd(10)}  ${asText(detail)}`,
      ...(remedy ? [`${' '.repeat(19)}To fix it, ${remedy}.`] : []),
    ])
    .join('\n');
}
