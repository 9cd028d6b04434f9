import { createHash, randomBytes } from 'node:crypto';
import { AlreadyExistsError, Secret, type KubeClient } from 'coppice/kube';
import { redisAclRules } from 'coppice/redis';

const secretName = 'coppice-redis';
const users = ['platform', 'operator'] as const;

/** The URL by which each user reaches the bundled Valkey. */
export type RedisUrls = Record<(typeof users)[number], string>;

export const newPassword = (): string => randomBytes(24).toString('hex');

/** Gives the URLs in the release's Secret, which it creates with new passwords if there is none. */
export async function ensureRedisSecret(
  client: KubeClient,
  { namespace, address }: { namespace: string; address: string },
): Promise<RedisUrls> {
  const name = { namespace, name: secretName };
  const fresh: Secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { ...name, labels: { 'app.kubernetes.io/part-of': 'coppice' } },
    stringData: Object.fromEntries(
      users.map((user) => [`${user}-url`, `redis://${user}:${newPassword()}@${address}`]),
    ),
  };
  const secret = await client.create(fresh).catch((error: unknown) => {
    if (error instanceof AlreadyExistsError) return client.get(Secret, name);
    throw error;
  });
  const urlOf = (user: keyof RedisUrls) => {
    const url = Buffer.from(secret.data?.[`${user}-url`] ?? '', 'base64').toString();
    const parsed = URL.parse(url);
    if (parsed?.username === user && parsed.password) return url;
    throw new Error(
      `"${user}-url" in the Secret ${namespace}/${secretName} must be ` +
        `redis://${user}:PASSWORD@${address}; mend it, or delete the Secret to get new passwords`,
    );
  };
  return { platform: urlOf('platform'), operator: urlOf('operator') };
}

/** Valkey's configuration for the two users. Without `adminPassword` there is no third. */
export function usersConfig(urls: RedisUrls, adminPassword?: string): string {
  const hashed = (password: string) => `#${createHash('sha256').update(password).digest('hex')}`;
  const lines = users.map((user) => {
    const { password, searchParams } = new URL(urls[user]);
    const rules = redisAclRules(searchParams.get('installation') ?? undefined)[user];
    return `user ${user} on ${hashed(decodeURIComponent(password))} ${rules}`;
  });
  const admin = adminPassword ? `on ${hashed(adminPassword)} ~* &* +@all` : 'off';
  return [`user default ${admin}`, ...lines, ''].join('\n');
}
