import { isDeepStrictEqual } from 'node:util';
import { sleep } from '#base';
import type { Cache, Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { hnc, HNCConfiguration } from 'coppice/tenancy';
import { resolveResources, type ResolvedResources } from '../plan/resources.ts';
import type { LiveSettings } from './live-settings.ts';
import { Listeners } from './listeners.ts';

/** How soon a CRD that has come or gone is noticed. */
const pollMs = 2000;

/** The HNCConfiguration, and the resources that it names. */
export class PropagationConfig {
  /** Called when the object or its resolution has changed, with `true` for the resolution. */
  readonly changes = new Listeners<[boolean]>();
  resolution: ResolvedResources = { propagated: [], problems: [] };
  readonly #informer: Informer<HNCConfiguration>;
  readonly #settings: LiveSettings;
  readonly #runtime: Runtime;
  #wake = new AbortController();

  constructor(cache: Cache, settings: LiveSettings, runtime: Runtime) {
    this.#informer = cache.watch(HNCConfiguration);
    this.#settings = settings;
    this.#runtime = runtime;
  }

  /** Whether the kind is there to be read and written. */
  get isServed(): boolean {
    return this.#informer.state() !== 'kind-missing';
  }

  get object(): HNCConfiguration | undefined {
    return this.isServed ? this.#informer.get({ name: hnc.configName }) : undefined;
  }

  /** Resolves once the resources are known, and follows them until the runtime stops. */
  async start(): Promise<void> {
    const { signal } = this.#runtime;
    await this.#informer.synced({ signal });
    const wake = () => this.#wake.abort();
    this.#settings.onChange(wake);
    signal.addEventListener('abort', wake);
    this.#informer.addEventHandler(() => {
      wake();
      this.changes.call(false);
    });
    const known = Promise.withResolvers<undefined>();
    void this.#follow(() => known.resolve(undefined)).then(() => known.resolve(undefined));
    await known.promise;
    signal.throwIfAborted();
  }

  async #follow(onKnown: () => void): Promise<void> {
    const { client, telemetry, signal } = this.#runtime;
    while (!signal.aborted) {
      this.#wake = new AbortController();
      try {
        const { spec } = this.object ?? {};
        const known = this.resolution.propagated;
        const next = await resolveResources(spec, client.discovery, this.#settings.current, known);
        if (!isDeepStrictEqual(next, this.resolution)) {
          this.resolution = next;
          this.changes.call(true);
        }
        onKnown();
      } catch (err) {
        telemetry.log.warn({ err }, 'cannot look up the propagated resources; retrying');
      }
      await sleep(telemetry.clock, pollMs, this.#wake.signal);
    }
  }
}
