import type { ValidatingWebhookConfiguration } from 'coppice/kube';
import { proposalsWebhookName } from '../names.ts';

/** The path that the chart gives when it has no key. Anyone knows it, so it proves nothing. */
const keylessPath = '/proposals/public';

/**
 * Any pod can reach a webhook, and nothing that is stored vouches for a proposal. So the path ends in
 * a key, which only those who can read the webhook's configuration know.
 */
export function hasPathKey(
  path: string,
  { webhooks = [] }: Pick<ValidatingWebhookConfiguration, 'webhooks'>,
): boolean {
  const { url, service } =
    webhooks.find((it) => it.name === proposalsWebhookName)?.clientConfig ?? {};
  return path !== keylessPath && ((url ?? service?.path)?.endsWith(path) ?? false);
}
