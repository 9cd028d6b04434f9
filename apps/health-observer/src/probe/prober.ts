import type { Index, Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { Pod, Service } from 'coppice/kube';
import type { HealthCheck, ProbeContext } from 'coppice/sources';
import { CredentialStore, type Credentials } from './credentials.ts';
import { dial, get } from './dial.ts';
import { endpointsOf, trimPod, type Endpoint } from './endpoints.ts';
import { pickFields, type Fields } from './fields.ts';

/** What to probe. With no `http`, it is a TCP connection. */
export type Probe = Pick<HealthCheck['spec'], 'service' | 'http'>;

/** Carries out probes, and watches Pods and Services in just the namespaces that it is given. */
export class Prober implements Disposable {
  readonly #pods: Informer<Pod>;
  readonly #podsByLabel: Index<Pod>;
  readonly #services: Informer<Service>;
  readonly #credentials: CredentialStore;

  constructor(runtime: Runtime) {
    const { cache } = runtime;
    this.#pods = cache.watch(Pod, { namespaces: [], transform: trimPod });
    this.#podsByLabel = this.#pods.index(({ metadata: { namespace = '', labels = {} } }) =>
      labelKeys(namespace, labels),
    );
    this.#services = cache.watch(Service, { namespaces: [] });
    this.#credentials = new CredentialStore(runtime);
  }

  addNamespace(namespace: string): void {
    for (const informer of [this.#pods, this.#services]) informer.addNamespace(namespace);
  }

  removeNamespace(namespace: string): void {
    for (const informer of [this.#pods, this.#services]) informer.removeNamespace(namespace);
  }

  /**
   * Gives `undefined` while the API server cannot vouch for the address or the credentials. That is
   * no fault of the target's, and a stale Pod's IP may be another's by now.
   */
  async run(probe: Probe, { key, signal }: ProbeContext): Promise<Fields | undefined> {
    const { namespace = '' } = key;
    if ([this.#pods, this.#services].some((it) => it.state(namespace) !== 'synced')) return;
    const name = probe.http?.secretName;
    if (name === undefined) return this.#call(probe, namespace, {}, signal);
    try {
      const credentials = await this.#credentials.get({ namespace, name });
      return credentials && (await this.#call(probe, namespace, credentials, signal));
    } catch (error) {
      this.#credentials.doubt({ namespace, name });
      throw error;
    }
  }

  [Symbol.dispose](): void {
    for (const informer of [this.#pods, this.#services]) informer[Symbol.dispose]();
  }

  async #call(
    { service, http }: Probe,
    namespace: string,
    credentials: Credentials,
    signal: AbortSignal,
  ): Promise<Fields> {
    const socket = await dial(this.#locate(namespace, service), signal);
    try {
      if (!http) return {};
      const { path, scheme, fields = {}, serverName = `${service.name}.${namespace}.svc` } = http;
      const wantsBody = Object.keys(fields).length > 0;
      const request = {
        path,
        serverName,
        wantsBody,
        port: service.port,
        secure: scheme === 'HTTPS',
      };
      const body = await get(socket, { ...request, ...credentials });
      return wantsBody ? pickFields(body, fields) : {};
    } finally {
      socket.destroy();
    }
  }

  #locate(namespace: string, { name, port }: Probe['service']): Endpoint[] {
    const service = this.#services.get({ namespace, name });
    if (!service) throw new Error(`there is no Service "${name}"`);
    return endpointsOf(service, port, (selector) => {
      const sets = labelKeys(namespace, selector).map((it) => new Set(this.#podsByLabel.get(it)));
      return [...sets.reduce((all, next) => all.intersection(next))];
    });
  }
}

function labelKeys(namespace: string, labels: Record<string, string>): string[] {
  return Object.entries(labels).map(([label, value]) => `${namespace}/${label}=${value}`);
}
