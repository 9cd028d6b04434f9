interface Entry {
  name: string;
  clientConfig: { url?: string; service?: { path?: string } };
}

/** How the chart ends a path when it has no key. Anyone knows it, so it proves nothing. */
const noKey = '/public';

/**
 * Whether `path` is that of the webhook `name`. Any pod can reach a webhook, and claim to be anyone.
 * So such a path ends in a key, which only those who can read the configuration know.
 */
export function hasPathKey(
  path: string,
  { webhooks = [] }: { webhooks?: readonly Entry[] },
  name: string,
): boolean {
  const { url, service } = webhooks.find((it) => it.name === name)?.clientConfig ?? {};
  return !path.endsWith(noKey) && ((url ?? service?.path)?.endsWith(path) ?? false);
}
