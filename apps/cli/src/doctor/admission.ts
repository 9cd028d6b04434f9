import { randomUUID } from 'node:crypto';
import {
  messageOf,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
  ValidatingWebhookConfiguration,
  type KubeClient,
} from 'coppice/kube';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { isFollowMode, listApps, releaseSettings } from '../release.ts';
import { fault, pass, reinstall, type CheckResult } from './finding.ts';

const inEveryMode = ['coppice-held-grants', 'coppice-operator-namespaces'];

/** The chart's ValidatingAdmissionPolicies in each mode. Each has a binding of the same name. */
export const policyNames = {
  follow: inEveryMode,
  manage: [
    ...inEveryMode,
    ...['coppice-fence-namespaces', 'coppice-fence-objects', 'coppice-fence-webhooks'],
    ...['coppice-tree-labels', 'coppice-tree-namespaces', 'coppice-hierarchies'],
    ...['coppice-copies', 'coppice-watcher-binding', 'coppice-fence-deletions'],
    ...['coppice-budgets', 'coppice-budget-quotas'],
  ],
};

/** These policies are all that confines the watcher's cluster-wide rights to the trees. */
export async function checkPolicies(client: KubeClient, namespace: string): Promise<CheckResult> {
  const names = policyNames[isFollowMode(await listApps(client, namespace)) ? 'follow' : 'manage'];
  const missing: string[] = [];
  for (const name of names) {
    const pair = await Promise.all([
      client.find(ValidatingAdmissionPolicy, { name }),
      client.find(ValidatingAdmissionPolicyBinding, { name }),
    ]);
    if (pair.includes(undefined)) missing.push(name);
  }
  return missing.length === 0
    ? pass(`all ${names.length} admission policies are bound`)
    : fault(`not in force: ${missing.join(', ')}`, reinstall);
}

/** Creates an anchor as a dry run, which makes the API server call the webhook. */
export async function checkWebhook(client: KubeClient, namespace: string): Promise<CheckResult> {
  if (isFollowMode(await listApps(client, namespace))) return pass('follow mode has none');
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
