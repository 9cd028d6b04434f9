import { basePath, ignoring, type Clock } from '#base';
import { LRUCache } from 'lru-cache';
import { NotFoundError, UnknownKindError } from './errors.ts';
import { describeKind, groupOf, type KindRef, type ResourceName } from './kind.ts';
import type { KubeObject } from './object.ts';

/** A kind's resource, as the API server's discovery describes it. */
export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly group: string;
  readonly version: string;
  /** The plural, as in URLs and RBAC. */
  readonly resource: string;
  readonly namespaced: boolean;
  /** Whether status is written apart from the rest of the object. */
  readonly hasStatus: boolean;
  /** False for a resource that is only ever sent, such as a Binding or a review. */
  readonly canWatch: boolean;
  /** As kubectl takes it in place of the plural. */
  readonly singular: string;
}

interface ApiResourceList {
  resources: {
    name: string;
    singularName?: string;
    kind: string;
    namespaced: boolean;
    verbs?: string[];
  }[];
}

interface ApiGroup {
  name: string;
  /** The preferred one first. */
  versions: { groupVersion: string }[];
}

const validApiVersion = /^(?:[a-z0-9][-a-z0-9.]*\/)?[a-z0-9][-a-z0-9]*$/;

/**
 * Answers expire because a CRD can change without causing a 404, as when it gains a status
 * subresource.
 */
const maxAgeMs = 300_000;
const maxCachedKinds = 1_000;

/** Maps kinds to resources, and caches the answers. That a kind is missing is never cached. */
export class Discovery {
  readonly #get: (path: string) => Promise<unknown>;
  readonly #known: LRUCache<string, Resource>;
  readonly #pending = new Map<string, Promise<unknown>>();

  constructor(get: (path: string) => Promise<unknown>, clock: Clock) {
    this.#get = get;
    this.#known = new LRUCache({
      max: maxCachedKinds,
      ttl: maxAgeMs,
      ttlResolution: 0,
      perf: clock,
    });
  }

  /** Rejects with {@link UnknownKindError} if the server does not serve the kind now. */
  async resolve(ref: KindRef<KubeObject>): Promise<Resource> {
    const name = describeKind(ref);
    const known = this.#known.get(name);
    if (known) return known;
    const resource = await this.#find(ref);
    if (!resource) throw new UnknownKindError(name);
    this.#known.set(name, resource);
    return resource;
  }

  /** Drops what is known of `resource`, whose CRD has been deleted or changed. */
  forget({ group, resource }: Resource): void {
    for (const [name, known] of [...this.#known]) {
      if (known.group === group && known.resource === resource) this.#known.delete(name);
    }
  }

  async #find(ref: KindRef<KubeObject>): Promise<Resource | undefined> {
    if (typeof ref === 'string') return this.#findByText(ref);
    if (!('kind' in ref)) return this.#findByName(ref);
    return (await this.#resourcesOf(ref.apiVersion)).find(({ kind }) => kind === ref.kind);
  }

  async #findByText(text: string): Promise<Resource | undefined> {
    const [resource = '', ...rest] = text.trim().toLowerCase().split('.');
    const [version = '', ...group] = rest;
    const versioned = /^v\d/.test(version)
      ? { resource, version, group: group.join('.') }
      : undefined;
    const found =
      (versioned && (await this.#findByName(versioned))) ??
      (await this.#findByName({ resource, group: rest.join('.') }));
    return found ?? (rest.length === 0 ? this.#findInAnyGroup(resource) : undefined);
  }

  async #findByName({
    group = '',
    version,
    resource,
  }: ResourceName): Promise<Resource | undefined> {
    const apiVersions =
      version || !group
        ? [[group, version ?? 'v1'].filter(Boolean).join('/')]
        : await this.#versionsOf(group);
    for (const apiVersion of apiVersions) {
      const all = await this.#resourcesOf(apiVersion);
      const found =
        all.find((it) => it.resource === resource) ?? all.find((it) => it.singular === resource);
      if (found) return found;
    }
    return undefined;
  }

  async #findInAnyGroup(resource: string): Promise<Resource | undefined> {
    const groups = (await this.#fetch<{ groups: ApiGroup[] }>('/apis'))?.groups ?? [];
    // An aggregated API that is down must not hide the others.
    const found = await Promise.all(
      groups.map(({ name }) => this.#findByName({ group: name, resource }).catch(() => undefined)),
    );
    const matches = found.filter((match) => match !== undefined);
    if (matches.length <= 1) return matches[0];
    const choices = matches.map(({ group }) => `${resource}.${group}`).join(' or ');
    throw new UnknownKindError(resource, `write ${choices}`);
  }

  async #versionsOf(group: string): Promise<string[]> {
    if (!validApiVersion.test(`${group}/v1`)) return [];
    const versions = (await this.#fetch<ApiGroup>(`/apis/${group}`))?.versions ?? [];
    return versions.map(({ groupVersion }) => groupVersion);
  }

  async #resourcesOf(apiVersion: string): Promise<Resource[]> {
    if (!validApiVersion.test(apiVersion)) return [];
    const group = groupOf(apiVersion);
    const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
    const { resources = [] } = (await this.#fetch<ApiResourceList>(basePath({ apiVersion }))) ?? {};
    const names = new Set(resources.map(({ name }) => name));
    return resources
      .filter(({ name }) => !name.includes('/'))
      .map(({ name, singularName = '', kind, namespaced, verbs = [] }) => ({
        ...{ apiVersion, kind, group, version, resource: name, namespaced },
        hasStatus: names.has(`${name}/status`),
        canWatch: verbs.includes('watch'),
        singular: singularName === '' ? kind.toLowerCase() : singularName,
      }));
  }

  async #fetch<T>(path: string): Promise<T | undefined> {
    const pending =
      this.#pending.get(path) ?? this.#get(path).finally(() => this.#pending.delete(path));
    this.#pending.set(path, pending);
    return (await pending.catch(ignoring(NotFoundError))) as T | undefined;
  }
}
