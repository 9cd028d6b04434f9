import { isDeepStrictEqual } from 'node:util';
import type { ReconcileContext, Runtime } from 'coppice/controller';
import { Observers, HealthCheck, type Source, type SourceContext } from 'coppice/sources';
import { admit } from './admit.ts';
import { Census } from './census.ts';
import type { Fields } from './probe/fields.ts';
import { Prober, type Probe } from './probe/prober.ts';
import { followSettings, type Settings } from './settings.ts';
import { report, verdictOn } from './status.ts';

interface Started {
  census: Census;
  prober: Prober;
}

/** Gives each HealthCheck that is within the limits an observer, and reports what that sees. */
export class HealthObserver {
  readonly #observers: Observers<HealthCheck, Probe, Fields>;
  readonly #source = Promise.withResolvers<SourceContext>();
  readonly #ready = Promise.withResolvers<Started>();
  #started: Started | undefined;

  constructor(name: string) {
    this.#observers = new Observers({
      name,
      kind: HealthCheck,
      run: async (probe: Probe, context) => this.#started?.prober.run(probe, context),
      // Unknown to Unhealthy is a change too, though neither has a value.
      same: isDeepStrictEqual,
    });
  }

  readonly source: Source = (context) => {
    this.#source.resolve(context);
    return this.#observers.source(context);
  };

  /** Follows the settings, and the Pods and Services that checks need, until the operator stops. */
  async run(runtime: Runtime): Promise<void> {
    const { enqueue } = await this.#source.promise;
    using prober = new Prober(runtime);
    using census = new Census(runtime, {
      occupied: (namespace) => prober.addNamespace(namespace),
      vacated: (namespace) => prober.removeNamespace(namespace),
      reconsider: (check) => enqueue(check.metadata, { priority: 'low' }),
    });
    await followSettings(runtime, (settings: Settings) => {
      this.#observers.setConcurrency(settings.concurrency);
      census.setSettings(settings);
      this.#started = { census, prober };
      this.#ready.resolve(this.#started);
    });
  }

  async reconcile(check: HealthCheck, context: ReconcileContext<HealthCheck>): Promise<void> {
    const { census } = await this.#ready.promise;
    const { tenant, signal } = context;
    const admission = admit(check, census.settings, census.isOverQuota(check));
    if ('refusal' in admission) {
      await this.#observers.stop(check);
      report(check, { health: 'Unknown', ...admission.refusal }, context);
      return;
    }
    const { service, http } = check.spec;
    const settings = { ...admission.settings, tenant, signal };
    const observation = await this.#observers.observe(check, { service, http }, settings);
    report(check, verdictOn(observation), context);
  }

  problem(): string | undefined {
    if (this.#started) return this.#observers.problem();
    return 'the ConfigMap coppice-health has not been read';
  }
}
