import { retry, Wakeup } from '#base';
import { Cache } from 'coppice/cache';
import {
  ConfigMap,
  messageOf,
  Secret,
  type KindRef,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import type { Telemetry } from 'coppice/telemetry';
import type { AclFile, ValkeyUsers } from './acl-file.ts';
import { platformUrlOf, redisSecretName } from './secret.ts';
import { parseRedisSettings, settingsName } from './settings.ts';

export interface ReloaderOptions {
  /** Its namespace is the release's. */
  client: KubeClient;
  file: AclFile;
  /** The `HOST:PORT` of the Valkey that reads `file`. */
  address: string;
  telemetry: Telemetry;
  signal: AbortSignal;
}

const backoff = { baseMs: 100, maxMs: 5_000 };

/**
 * Keeps Valkey's users equal to what the release's Secret and settings say, until `signal` aborts.
 * Valkey closes the connections of a user that is removed. Failures are logged and retried, never
 * thrown: if this container exited, its pod would leave Valkey's Service.
 */
export async function reloadUsersOnChange(options: ReloaderOptions): Promise<void> {
  const { client, file, address, telemetry, signal } = options;
  const { clock, log } = telemetry;
  await using cache = new Cache({ client, namespaces: [client.namespace], telemetry });
  await using redis = connectRedis(`redis://${file.reloaderCredentials}@${address}`, { telemetry });
  const changed = new Wakeup(clock);
  const users: Partial<ValkeyUsers> = {};

  /** A deleted or invalid object leaves its part of `users` as it was. */
  function follow<T extends KubeObject>(kind: KindRef<T>, name: string, read: (object: T) => void) {
    cache.watch(kind, { fieldSelector: `metadata.name=${name}` }).addEventHandler((event) => {
      if (event.type !== 'add' && event.type !== 'update') return;
      try {
        read(event.object);
        changed.wake();
      } catch (err) {
        log.error({ err }, "keeping Valkey's users as they were");
      }
    });
  }
  follow(Secret, redisSecretName, (secret) => (users.platformUrl = platformUrlOf(secret)));
  follow(ConfigMap, settingsName, (configMap) => {
    users.operatorNamespaces = parseRedisSettings(configMap).operatorNamespaces;
  });

  async function reload(): Promise<void> {
    const { platformUrl, operatorNamespaces } = users;
    if (!platformUrl || !operatorNamespaces) return;
    file.write({ platformUrl, operatorNamespaces });
    await redis.client.call('ACL', 'LOAD');
    log.info({ operatorNamespaces }, "loaded Valkey's users");
  }
  const shouldRetry = (error: unknown) => {
    log.warn({ cause: messageOf(error) }, "cannot load Valkey's users; trying again");
    return true;
  };
  while (await changed.wait({ signal })) {
    // It rejects only when the signal aborts, which also ends the loop.
    await retry(reload, { clock, backoff, signal, shouldRetry }).catch(() => undefined);
  }
}
