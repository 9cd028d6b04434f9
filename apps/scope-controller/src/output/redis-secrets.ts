import type { Cache, Informer } from 'coppice/cache';
import { Secret, type KubeClient } from 'coppice/kube';
import { deriveOperatorUrl } from 'coppice/redis';
import { hnc } from 'coppice/tenancy';
import type { Workqueue } from 'coppice/workqueue';
import { readSettings, type Settings } from '../settings.ts';
import type { SettingsFollower } from '../state/settings-follower.ts';

const copyName = 'coppice-operator-redis';

interface Options {
  readonly settings: SettingsFollower;
  /** The controller's own namespace. */
  readonly own: string;
  /** Its keys are operator namespaces. */
  readonly queue: Workqueue;
}

/** Keeps the Redis URL of the operators' user, and no other, in each listed operator namespace. */
export class RedisSecrets {
  readonly #options: Options;
  readonly #copies: Informer<Secret>;
  #source: { name: string; informer: Informer<Secret> } | undefined;

  constructor(cache: Cache, options: Options) {
    this.#options = options;
    const { settings, own, queue } = options;
    const watch = (name: string, namespaces: string[]) =>
      cache.watch(Secret, { namespaces, fieldSelector: `metadata.name=${name}` });
    const addAll = () => {
      for (const home of settings.current.operatorNamespaces) queue.add(home);
    };
    const follow = () => {
      const { redisSecret: name, operatorNamespaces } = settings.current;
      this.#copies.setNamespaces(operatorNamespaces);
      addAll();
      if (name === this.#source?.name) return;
      this.#source?.informer[Symbol.dispose]();
      this.#source = { name, informer: watch(name, [own]) };
      this.#source.informer.addEventHandler(addAll);
    };
    this.#copies = watch(copyName, []);
    this.#copies.addEventHandler(({ object }) => queue.add(object.metadata.namespace ?? own));
    this.#copies.onStateChange((home) => home && queue.add(home));
    settings.on('change', follow);
    queue.onReset(addAll);
    follow();
  }

  /** Does nothing until both Secrets are known; the key is added again when they are. */
  async reconcile(client: KubeClient, home: string): Promise<undefined> {
    const { own } = this.#options;
    if (this.#source?.informer.state(own) !== 'synced' || this.#copies.state(home) !== 'synced')
      return;
    const source = this.#source.informer.get({ namespace: own, name: this.#source.name });
    const url = source && operatorUrl(source, home, this.#options.settings.current);
    const copy = { namespace: home, name: copyName };
    if (!url || this.#copies.get(copy)?.data?.REDIS_URL === url) return;
    // Helm deletes the Secret of a namespace that it has just delisted, and that is no drift.
    if (!(await readSettings(client, own)).operatorNamespaces.has(home)) return;
    await client.apply<Secret>({
      apiVersion: Secret.apiVersion,
      kind: Secret.kind,
      metadata: { ...copy, annotations: { [hnc.annotations.none]: 'true' } },
      data: { REDIS_URL: url },
    });
  }
}

/**
 * The URL of one operator namespace's Redis user, in base64, or nothing if it is to have none.
 * Throws if `source` offers it only the URL that all operators once shared.
 */
function operatorUrl(source: Secret, namespace: string, settings: Settings): string | undefined {
  const { data = {} } = source;
  if (settings.bundledRedis) {
    const platformUrl = Buffer.from(data['platform-url'] ?? '', 'base64').toString();
    return Buffer.from(deriveOperatorUrl(platformUrl, namespace)).toString('base64');
  }
  const key = `operator-url.${namespace}`;
  if (key in data || !data['operator-url']) return data[key];
  throw new Error(
    `the Secret "${settings.redisSecret}" has the key operator-url, which is no longer given to ` +
      `operators; add a Redis user for the namespace ${namespace}, and put its URL in the key ${key}`,
  );
}
