import type { Index, Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { Pod, Service } from 'coppice/kube';
import type { HealthCheck, ProbeContext } from 'coppice/sources';
import { Budget } from '../budget.ts';
import { podAddresses } from './addresses.ts';
import { CredentialStore, type Credentials } from './credentials.ts';
import { dial, get, isLocalShortage } from './dial.ts';
import { endpointsOf, trimPod, type Endpoint } from './endpoints.ts';
import { pickFields, type Fields } from './fields.ts';

/** What to probe. With no `http`, it is a TCP connection. */
export type Probe = Pick<HealthCheck['spec'], 'service' | 'http'>;

/** Answers are parsed on the event loop, which all tenants share. */
const answerBytesPerTenantPerSecond = 2 * 1024 * 1024;
const overBudget = new Error("the tenant's answers are over their budget");

/** Carries out probes, and watches Pods and Services in just the namespaces that it is given. */
export class Prober implements Disposable {
  readonly #pods: Informer<Pod>;
  readonly #podsByLabel: Index<Pod>;
  readonly #services: Informer<Service>;
  readonly #credentials: CredentialStore;
  readonly #answerBytes: Budget;
  readonly #tenantOf: Runtime['tenantOf'];
  #isPodAddress = podAddresses([]);

  constructor(runtime: Runtime) {
    const { cache } = runtime;
    this.#pods = cache.watch(Pod, { namespaces: [], transform: trimPod });
    this.#podsByLabel = this.#pods.index(({ metadata: { namespace = '', labels = {} } }) =>
      labelKeys(namespace, labels),
    );
    this.#services = cache.watch(Service, { namespaces: [] });
    this.#credentials = new CredentialStore(runtime);
    this.#answerBytes = new Budget(answerBytesPerTenantPerSecond, runtime.telemetry.clock);
    this.#tenantOf = runtime.tenantOf;
  }

  setPodCIDRs(podCIDRs: readonly string[]): void {
    this.#isPodAddress = podAddresses(podCIDRs);
  }

  addNamespace(namespace: string): void {
    for (const informer of [this.#pods, this.#services]) informer.addNamespace(namespace);
  }

  removeNamespace(namespace: string): void {
    for (const informer of [this.#pods, this.#services]) informer.removeNamespace(namespace);
  }

  /**
   * Gives `undefined` while the API server cannot vouch for the address or the credentials, or
   * this process or the tenant's budget is exhausted. None of that is the target's fault.
   */
  async run(probe: Probe, context: ProbeContext): Promise<Fields | undefined> {
    const { namespace = '' } = context.key;
    if ([this.#pods, this.#services].some((it) => it.state(namespace) !== 'synced')) return;
    if (!this.#answerBytes.allows(this.#tenantOf(namespace))) return;
    const name = probe.http?.secretName;
    try {
      const credentials =
        name === undefined
          ? {}
          : await this.#credentials.get({ namespace, name }, context.timeoutMs / 4);
      return credentials && (await this.#call(probe, credentials, context));
    } catch (error) {
      if (error === overBudget || isLocalShortage(error)) return undefined;
      if (name !== undefined) this.#credentials.doubt({ namespace, name });
      throw error;
    }
  }

  [Symbol.dispose](): void {
    for (const informer of [this.#pods, this.#services]) informer[Symbol.dispose]();
  }

  async #call(
    { service, http }: Probe,
    credentials: Credentials,
    context: ProbeContext,
  ): Promise<Fields> {
    const { namespace = '' } = context.key;
    const tenant = this.#tenantOf(namespace);
    // An answer that has been begun is finished, or large ones would only ever cut each other off.
    let isBegun = false;
    const onRead = (bytes: number) => {
      if (!isBegun && !this.#answerBytes.allows(tenant)) throw overBudget;
      isBegun = true;
      this.#answerBytes.spend(tenant, bytes);
    };
    const socket = await dial(this.#locate(namespace, service), context);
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
      const body = await get(socket, { ...request, ...credentials, onRead });
      return wantsBody ? pickFields(body, fields) : {};
    } finally {
      socket.destroy();
    }
  }

  #locate(namespace: string, { name, port }: Probe['service']): Endpoint[] {
    const service = this.#services.get({ namespace, name });
    if (!service) throw new Error(`there is no Service "${name}"`);
    const endpoints = endpointsOf(service, port, (selector) => {
      const sets = labelKeys(namespace, selector).map((it) => new Set(this.#podsByLabel.get(it)));
      return [...sets.reduce((all, next) => all.intersection(next))];
    }).filter(({ host }) => this.#isPodAddress(host));
    if (endpoints.length > 0) return endpoints;
    throw new Error(`no Pod of the Service "${name}" has an IP that health.podCIDRs allows`);
  }
}

function labelKeys(namespace: string, labels: Record<string, string>): string[] {
  return Object.entries(labels).map(([label, value]) => `${namespace}/${label}=${value}`);
}
