import { createHmac } from 'node:crypto';
import { checkNamespace } from './keys.ts';
import { parseRedisUrl, type RedisTarget } from './url.ts';

const userPrefix = (installation: string) => `${installation}-ns-`;

/** The operator namespace that a user named `INSTALLATION-ns-NAMESPACE` belongs to. */
export function namespaceOfUser({ username, installation }: RedisTarget): string | undefined {
  const prefix = userPrefix(installation);
  return username?.startsWith(prefix) ? username.slice(prefix.length) : undefined;
}

/**
 * The URL of one operator namespace's user on the bundled Valkey. Its password is an HMAC of the
 * user's name under the platform's password, so it needs no storage and reveals no other password.
 * Throws if `platformUrl` is not one server's URL with a password, or `namespace` is no valid name.
 */
export function deriveOperatorUrl(platformUrl: string, namespace: string): string {
  const { installation, password, topology } = parseRedisUrl(platformUrl);
  if (!password || topology !== 'standalone') {
    throw new Error("the platform's Redis URL must name one server, and have a password");
  }
  const url = new URL(platformUrl);
  url.username = userPrefix(installation) + checkNamespace(namespace);
  url.password = createHmac('sha256', password).update(url.username).digest('hex');
  return url.href;
}
