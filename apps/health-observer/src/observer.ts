import { isDeepStrictEqual } from 'node:util';
import type { ReconcileContext, ReconcileResult, Runtime } from 'coppice/controller';
import { Observers, HealthCheck, type Source, type SourceContext } from 'coppice/sources';
import { admit, tooManyChecks } from './admit.ts';
import { Budget } from './budget.ts';
import { Census } from './census.ts';
import type { Fields } from './probe/fields.ts';
import { Prober, type Probe } from './probe/prober.ts';
import { followSettings, type Settings } from './settings.ts';
import { isFieldChange, report, verdictOn } from './status.ts';

/** Fields that never settle must not use up the API server's patience with all tenants' writes. */
const fieldChangesPerTenantPerSecond = 20;

const later = { requeueAfterMs: 1_000 };

interface Started {
  fieldChanges: Budget;
  census: Census;
  prober: Prober;
}

/** Gives each HealthCheck that is within the limits an observer, and reports what that sees. */
export class HealthObserver {
  readonly #observers: Observers<HealthCheck, Probe, Fields>;
  readonly #source = Promise.withResolvers<SourceContext>();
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
    const fieldChanges = new Budget(fieldChangesPerTenantPerSecond, runtime.telemetry.clock);
    await followSettings(runtime, (settings: Settings) => {
      this.#observers.setConcurrency(settings.concurrency);
      census.setSettings(settings);
      prober.setPodCIDRs(settings.podCIDRs);
      this.#started = { census, prober, fieldChanges };
    });
  }

  async reconcile(
    check: HealthCheck,
    context: ReconcileContext<HealthCheck>,
  ): Promise<ReconcileResult | undefined> {
    if (!this.#started) return later;
    const { census, fieldChanges } = this.#started;
    const { tenant, signal } = context;
    const wasOverQuota = check.status?.conditions?.some((it) => it.reason === tooManyChecks);
    if (wasOverQuota && census.isCounting(tenant)) return later;
    const admission = admit(check, census.settings, await census.isOverQuota(check));
    if ('refusal' in admission) {
      await this.#observers.stop(check, { signal });
      report(check, { health: 'Unknown', ...admission.refusal }, context);
      return undefined;
    }
    const { service, http } = check.spec;
    const settings = { ...admission.settings, tenant, signal };
    const verdict = verdictOn(await this.#observers.observe(check, { service, http }, settings));
    if (isFieldChange(check, verdict) && !fieldChanges.take(tenant)) return later;
    report(check, verdict, context);
    return undefined;
  }

  problem(): string | undefined {
    if (this.#started) return this.#observers.problem();
    return 'the ConfigMap coppice-health has not been read';
  }
}
