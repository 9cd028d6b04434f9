import { randomBytes } from 'node:crypto';
import { AlreadyExistsError, Secret, type KubeClient } from 'coppice/kube';

/** The Secret, in the release's namespace, that has the bundled Valkey's `platform-url`. */
export const redisSecretName = 'coppice-redis';

export const newPassword = (): string => randomBytes(24).toString('hex');

/** Gives the release's Secret. If there is none, creates it with a new password. */
export async function ensureRedisSecret(
  client: KubeClient,
  { namespace, address }: { namespace: string; address: string },
): Promise<Secret> {
  const name = { namespace, name: redisSecretName };
  const fresh: Secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { ...name, labels: { 'app.kubernetes.io/part-of': 'coppice' } },
    stringData: { 'platform-url': `redis://platform:${newPassword()}@${address}` },
  };
  return client.create(fresh).catch((error: unknown) => {
    if (error instanceof AlreadyExistsError) return client.get(Secret, name);
    throw error;
  });
}

/** Throws unless the Secret's URL names the user `platform` and a password. */
export function platformUrlOf({ data, metadata }: Secret): string {
  const url = Buffer.from(data?.['platform-url'] ?? '', 'base64').toString();
  const parsed = URL.parse(url);
  if (parsed?.username === 'platform' && parsed.password) return url;
  throw new Error(
    `"platform-url" in the Secret ${metadata.namespace ?? ''}/${redisSecretName} must be ` +
      'redis://platform:PASSWORD@HOST:PORT; fix it, or delete the Secret to get a new password',
  );
}
