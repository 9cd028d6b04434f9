import { Listeners, sleep } from '#base';
import type { LiveSettings, Runtime } from 'coppice/controller';
import { Namespace, type KubeClient } from 'coppice/kube';
import { hnc, labelledAncestorsOf } from 'coppice/tenancy';
import { readParent } from '../reconcile/ancestors.ts';
import { readSettings, type Settings } from '../settings.ts';

/** The controller's rights in an operator namespace allow no list of Namespaces, so it polls. */
const pollMs = 5_000;

/**
 * The chart's settings, with the operator namespaces that have been found inside a tree. The admins
 * above such a namespace can read its Secrets and write its OperatorScopes, so it is refused.
 */
export class GuardedSettings implements LiveSettings<Settings> {
  current: Settings;
  readonly problem: () => string | undefined;
  readonly #chart: LiveSettings<Settings>;
  readonly #runtime: Runtime;
  readonly #listeners: Listeners;
  #inTrees: ReadonlySet<string> = new Set();

  /** `chart` must be loaded. */
  constructor(runtime: Runtime, chart: LiveSettings<Settings>) {
    this.#chart = chart;
    this.#runtime = runtime;
    this.#listeners = new Listeners(runtime.telemetry.log);
    this.problem = chart.problem;
    this.current = chart.current;
    chart.onChange(() => this.#publish());
  }

  /** Checks each operator namespace, and goes on doing so until the operator stops. Call it once. */
  async loaded(): Promise<void> {
    await this.#checkAll();
    // Only the operator's stop ends it.
    this.#poll().catch(() => undefined);
  }

  onChange(listener: () => void): Disposable {
    return this.#listeners.add(listener);
  }

  /** Like `current`, with the chart's part as the API server has it now. */
  async read(client: KubeClient): Promise<Settings> {
    return { ...(await readSettings(client, this.#runtime.namespace)), inTrees: this.#inTrees };
  }

  /** Asks the API server whether a namespace is in a tree, and brings `current` up to date. */
  async check(client: KubeClient, name: string): Promise<boolean> {
    const namespace = await client.get(Namespace, { name });
    const above =
      namespace.metadata.annotations?.[hnc.annotations.subnamespaceOf] ??
      labelledAncestorsOf(namespace)[0] ??
      (await readParent(client, name));
    const isInTree = Boolean(above);
    if (isInTree === this.#inTrees.has(name)) return isInTree;
    const { log } = this.#runtime.telemetry;
    if (isInTree) log.error({ namespace: name, above }, 'refusing an operator namespace in a tree');
    else log.info({ namespace: name }, 'an operator namespace has left its tree');
    this.#inTrees = this.#inTrees.symmetricDifference(new Set([name]));
    this.#publish();
    return isInTree;
  }

  async #poll(): Promise<never> {
    const { telemetry, signal } = this.#runtime;
    for (;;) {
      await sleep(telemetry.clock, pollMs, signal);
      await this.#checkAll();
    }
  }

  /** A namespace that cannot be read stays as it was last seen. */
  async #checkAll(): Promise<void> {
    const { client, signal, telemetry } = this.#runtime;
    const checkOne = (namespace: string) =>
      this.check(client.with({ signal }), namespace).catch((err: unknown) => {
        telemetry.log.debug({ err, namespace }, 'cannot read an operator namespace');
      });
    await Promise.all(this.current.operatorNamespaces.values().map(checkOne));
  }

  #publish(): void {
    this.current = { ...this.#chart.current, inTrees: this.#inTrees };
    this.#listeners.emit();
  }
}
