import { primariesOf, systemClock } from '#base';
import { isDnsLabel, messageOf } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import { isPlatformName, isValidName, type QueueId } from '../identity.ts';
import { namespaceRegistry, registryOf } from './layout.ts';

/** The most queues that are listed for one namespace, so that none can flood Prometheus. */
const mostQueues = 500;
const mostNamespaces = 10_000;
/** After a search of all keys, its result is used for this many times as long as it took. */
const scanReuseFactor = 100;
/** A search also takes long when this process is busy, and a new namespace is unseen until the next. */
const longestScanReuseMs = 15_000;

/** Gives up to ARGV[1] members of a set, but none too long to be a name. Another type has none. */
const readSetLua = /* lua */ `
if redis.call('TYPE', KEYS[1]).ok ~= 'set' then return {} end
local members = {}
for _, member in ipairs(redis.call('SRANDMEMBER', KEYS[1], ARGV[1])) do
  if #member <= 200 then table.insert(members, member) end
end
return members
`;

/** A rejection handler that gives `value` for Redis errors with these codes, and rethrows others. */
export function onRedisError<T>(codes: ('NOPERM' | 'WRONGTYPE')[], value: T) {
  return (error: unknown): T => {
    if (codes.some((code) => messageOf(error).startsWith(code))) return value;
    throw error;
  };
}

/**
 * The names of the queues in a Redis. Each namespace has a set of its own, since its Redis user can
 * write nowhere else. Nothing in one set, nor its size or type, affects how another is read.
 * Every method rejects if Redis is away.
 */
export class QueueRegistry {
  readonly #redis: RedisConnection;
  #scan: { namespaces: Promise<string[]>; reuseUntil: number } | undefined;
  #mayAnnounce = true;

  constructor(redis: RedisConnection) {
    this.#redis = redis;
  }

  /** Registers a queue, and replaces a registry of the wrong type. */
  async add(id: QueueId): Promise<void> {
    const { keys, namespace: own } = this.#redis;
    await this.#addMember(registryOf(keys, id), id.name);
    if (!id.namespace || own || !this.#mayAnnounce) return;
    // A user can be confined to a namespace though its name does not say so.
    this.#mayAnnounce = await this.#addMember(namespaceRegistry(keys), id.namespace).then(
      () => true,
      onRedisError(['NOPERM'], false),
    );
  }

  async remove(id: QueueId): Promise<void> {
    const { client, keys } = this.#redis;
    await client.srem(registryOf(keys, id), id.name).catch(onRedisError(['WRONGTYPE'], 0));
  }

  async has(id: QueueId): Promise<boolean> {
    const { client, keys } = this.#redis;
    const found = client.sismember(registryOf(keys, id), id.name);
    return (await found.catch(onRedisError(['WRONGTYPE'], 0))) === 1;
  }

  /** The queues that this Redis user may read. Rejects if it may read no registry at all. */
  async list(): Promise<QueueId[]> {
    const [platform, operators] = await Promise.all([
      this.#redis.namespace ? [] : this.#platformQueues(),
      this.#owners().then((owners) => Promise.all(owners.map((it) => this.#queuesIn(it)))),
    ]);
    return [...platform, ...operators.flat()];
  }

  /** Every operator's queue with this name. */
  async find(name: string): Promise<QueueId[]> {
    const search = async () => {
      const ids = (await this.#owners()).map((namespace) => ({ name, namespace }));
      const found = await Promise.all(ids.map((id) => this.has(id)));
      return ids.filter((_, index) => found[index]);
    };
    const usedOldScan = this.#scan !== undefined;
    const ids = await search();
    if (ids.length > 0 || !usedOldScan) return ids;
    this.#scan = undefined;
    return search();
  }

  async #addMember(set: string, member: string): Promise<void> {
    const { client } = this.#redis;
    const added = await client.sadd(set, member).catch(onRedisError(['WRONGTYPE'], undefined));
    if (added !== undefined) return;
    await client.unlink(set);
    await client.sadd(set, member);
  }

  async #readSet(set: string, limit: number): Promise<string[]> {
    return (await this.#redis.client.eval(readSetLua, 1, set, limit)) as string[];
  }

  async #platformQueues(): Promise<QueueId[]> {
    const registry = registryOf(this.#redis.keys, { name: 'coppice-' });
    const names = await this.#readSet(registry, mostQueues).catch(onRedisError(['NOPERM'], []));
    return names.filter((it) => isValidName(it) && isPlatformName(it)).map((name) => ({ name }));
  }

  async #queuesIn(namespace: string | undefined): Promise<QueueId[]> {
    const registry = registryOf(this.#redis.keys, { name: '', namespace });
    return (await this.#readSet(registry, mostQueues))
      .filter((name) => isValidName(name) && !isPlatformName(name))
      .map((name) => ({ name, namespace }));
  }

  /**
   * The namespaces that may have queues, with `undefined` for queues that have none. A namespace's
   * own user cannot announce it, so its registry has to be searched for. A user that is shared does
   * announce it, which serves a reader who may not search.
   */
  async #owners(): Promise<(string | undefined)[]> {
    const { keys, namespace } = this.#redis;
    if (namespace) return [namespace];
    const lists = await Promise.all([
      this.#readSet(namespaceRegistry(keys), mostNamespaces),
      this.#scannedNamespaces(),
    ]);
    return [undefined, ...new Set(lists.flat().filter(isDnsLabel))];
  }

  #scannedNamespaces(): Promise<string[]> {
    const startedAt = systemClock.now();
    if (this.#scan && startedAt < this.#scan.reuseUntil) return this.#scan.namespaces;
    const scan = { namespaces: this.#scanAllNodes(), reuseUntil: Infinity };
    this.#scan = scan;
    scan.namespaces.then(
      () => {
        const now = systemClock.now();
        scan.reuseUntil = now + Math.min((now - startedAt) * scanReuseFactor, longestScanReuseMs);
      },
      () => (scan.reuseUntil = 0),
    );
    return scan.namespaces;
  }

  async #scanAllNodes(): Promise<string[]> {
    const { client, keys } = this.#redis;
    const namespaces: string[] = [];
    for (const node of primariesOf(client)) {
      let cursor = '0';
      do {
        const [next, found] = await node
          .scan(cursor, 'MATCH', `${keys.operators}*:queues`, 'COUNT', 5_000)
          .catch(onRedisError<[string, string[]]>(['NOPERM'], ['0', []]));
        for (const key of found) {
          const namespace = key.split(':').at(-2) ?? '';
          const isRegistry =
            isDnsLabel(namespace) && key === registryOf(keys, { name: '', namespace });
          if (isRegistry) namespaces.push(namespace);
        }
        cursor = next;
      } while (cursor !== '0');
    }
    return namespaces;
  }
}
