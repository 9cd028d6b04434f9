import { isDnsLabel, lead, type Kind, type KubeObject, type Term } from 'coppice/kube';
import type { Check } from 'coppice/telemetry';
import { Controller } from '../object/controller.ts';
import type { OperatorOptions } from './options.ts';
import type { ControllerOptions } from '../object/reconcile.ts';
import type { Runtime } from './runtime.ts';
import { startOperator, type RunningOperator } from './start.ts';
import type { Plan } from './supervisor.ts';

/** One process of an operator: its scope, its cache, and the controllers and tasks that use them. */
export class Operator {
  readonly #options: OperatorOptions;
  readonly #plan: Plan = { controllers: [], tasks: [], checks: [] };
  readonly #names = new Set<string>();
  #started = false;

  /** Opens nothing, and reads no environment, until it is started. */
  constructor(options: OperatorOptions) {
    assertName('an operator', options.name);
    this.#options = options;
  }

  /** Reconciles each object of `kind` in the scope, on whichever replica is free. */
  controller<T extends KubeObject>(kind: Kind<T>, options: ControllerOptions<NoInfer<T>>): this {
    const name = this.#claim('controller', options.name ?? kind.kind.toLowerCase());
    const { concurrency = 1, timeoutMs = 1 } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      throw new RangeError(`the concurrency of "${name}" must be a whole number from 1`);
    }
    if (!(timeoutMs > 0)) throw new RangeError(`the timeoutMs of "${name}" must be above 0`);
    return this.#add(
      this.#plan.controllers,
      (runtime) => new Controller(runtime, `${runtime.name}.${name}`, kind, options),
    );
  }

  /**
   * Runs `work` on every replica, once the scope is known. It should end when `runtime.signal`
   * aborts. If it throws, the operator stops.
   */
  task(work: (runtime: Runtime) => Promise<void> | void): this {
    return this.#add(this.#plan.tasks, work);
  }

  /**
   * Runs `work` on the one replica that holds the Lease `OPERATOR-name`, once for each term. It
   * should end when `term.signal` aborts. If it throws, the Lease passes on.
   */
  leaderTask(name: string, work: (runtime: Runtime, term: Term) => Promise<void> | void): this {
    const lease = `${this.#options.name}-${this.#claim('leader task', name)}`;
    return this.task((runtime) => lead({ ...runtime, name: lease }, (term) => work(runtime, term)));
  }

  /** Fails /readyz while `check` reports a problem. */
  readyWhen(check: Check): this {
    return this.#add(this.#plan.checks, check);
  }

  /**
   * Resolves once the probes and webhooks are served; the rest goes on in the background. `signal`
   * cancels only the wait for a first webhook certificate.
   */
  async start({ signal }: { signal?: AbortSignal } = {}): Promise<RunningOperator> {
    this.#assertNew();
    this.#started = true;
    return startOperator(this.#options, this.#plan, signal);
  }

  /** Runs until SIGTERM or SIGINT, and stops gracefully. A second signal ends the process at once. */
  async run(): Promise<void> {
    const signals = ['SIGTERM', 'SIGINT'] as const;
    const asked = Promise.withResolvers<undefined>();
    const starting = new AbortController();
    const stop = () => {
      for (const signal of signals) process.off(signal, stop);
      starting.abort(new Error('told to stop while starting'));
      asked.resolve(undefined);
    };
    for (const signal of signals) process.on(signal, stop);
    try {
      await using running = await this.start(starting);
      await Promise.race([asked.promise, running.stopped]);
    } finally {
      stop();
    }
  }

  #add<Part>(parts: Part[], part: Part): this {
    this.#assertNew();
    parts.push(part);
    return this;
  }

  #assertNew(): void {
    if (this.#started)
      throw new Error(`the operator "${this.#options.name}" has already been started`);
  }

  #claim(what: string, name: string): string {
    assertName(`a ${what}`, name);
    if (this.#names.has(`${what} ${name}`))
      throw new Error(`there is already a ${what} "${name}"; give this one another name`);
    this.#names.add(`${what} ${name}`);
    return name;
  }
}

function assertName(what: string, name: string): void {
  if (isDnsLabel(name)) return;
  throw new TypeError(
    `${JSON.stringify(name)} cannot name ${what}; use up to 63 lower-case letters, digits and hyphens`,
  );
}
