import { retry } from '#base';
import type { Runtime } from 'coppice/controller';
import { ConfigMap, parseJson, type CustomResourceDefinition } from 'coppice/kube';

/**
 * Applies the CRD of budgets, if an upgrade found HNC's in its place and left ours in a ConfigMap.
 * It tries until it succeeds or the watcher stops, and never rejects.
 */
export async function adoptBudgetCrd(runtime: Runtime): Promise<void> {
  const { client, namespace, signal, telemetry } = runtime;
  async function adopt() {
    const name = 'coppice-budget-crd';
    const text = (await client.find(ConfigMap, { namespace, name }, { signal }))?.data?.[
      'crd.json'
    ];
    // Under Helm's name, so that its next upgrade meets no conflict.
    const options = { fieldManager: 'helm', signal };
    if (text) await client.apply(parseJson(text) as CustomResourceDefinition, options);
  }
  function shouldRetry(err: unknown) {
    telemetry.log.warn({ err }, 'cannot update the CRD of HierarchicalResourceQuotas');
    return true;
  }
  const backoff = { baseMs: 500, maxMs: 60_000 };
  await retry(adopt, { clock: telemetry.clock, backoff, signal, shouldRetry }).catch(
    () => undefined,
  );
}
