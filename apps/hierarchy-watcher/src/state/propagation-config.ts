import { isDeepStrictEqual } from 'node:util';
import { Listeners, Wakeup } from '#base';
import type { Informer } from 'coppice/cache';
import type { LiveSettings, Runtime } from 'coppice/controller';
import { hnc, HNCConfiguration } from 'coppice/tenancy';
import { resolveResources, type ResolvedResources } from '../plan/resources.ts';
import type { HierarchySettings } from '../settings.ts';

/** How soon a CRD that has come or gone is noticed. */
const pollMs = 2000;

/** The HNCConfiguration, and the resources that it names. */
export class PropagationConfig {
  readonly informer: Informer<HNCConfiguration>;
  /** Called when `resolution` has been replaced. */
  readonly resolutionChanges: Listeners;
  resolution: ResolvedResources = { propagated: [], problems: [] };
  readonly #settings: LiveSettings<HierarchySettings>;
  readonly #runtime: Runtime;

  constructor(runtime: Runtime, settings: LiveSettings<HierarchySettings>) {
    this.informer = runtime.cache.watch(HNCConfiguration);
    this.resolutionChanges = new Listeners(runtime.telemetry.log);
    this.#settings = settings;
    this.#runtime = runtime;
  }

  /** Whether the kind's CRD is installed. */
  get isServed(): boolean {
    return this.informer.state() !== 'kind-missing';
  }

  get object(): HNCConfiguration | undefined {
    return this.isServed ? this.informer.get({ name: hnc.configName }) : undefined;
  }

  /** Resolves once the resources are known, and goes on following them. Rejects on a stop. */
  async start(): Promise<void> {
    const { signal, telemetry } = this.#runtime;
    await this.informer.synced({ signal });
    const changed = new Wakeup(telemetry.clock);
    this.#settings.onChange(changed.wake);
    this.informer.addEventHandler(changed.wake);
    const waitForChange = () => changed.wait({ signal, timeoutMs: pollMs });
    while (!(await this.#resolve())) if (!(await waitForChange())) signal.throwIfAborted();
    void (async () => {
      while (await waitForChange()) await this.#resolve();
    })();
  }

  /** Says whether it succeeded. */
  async #resolve(): Promise<boolean> {
    const { client, telemetry } = this.#runtime;
    try {
      const { spec } = this.object ?? {};
      const known = this.resolution.propagated;
      const next = await resolveResources(spec, client.discovery, this.#settings.current, known);
      if (isDeepStrictEqual(next, this.resolution)) return true;
      this.resolution = next;
      this.resolutionChanges.emit();
      return true;
    } catch (err) {
      telemetry.log.warn({ err }, 'cannot look up the propagated resources; retrying');
      return false;
    }
  }
}
