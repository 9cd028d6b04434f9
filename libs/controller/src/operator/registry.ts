import { isDnsLabel } from 'coppice/kube';
import type { Check } from 'coppice/telemetry';
import type { ControllerDefinition } from '../keyed/definition.ts';
import type { KeyedControllerOptions } from '../keyed/options.ts';
import type { Leadership } from './leadership.ts';
import type { Setup } from './options.ts';
import type { Runtime } from './runtime.ts';

interface RegisteredController extends Pick<KeyedControllerOptions, 'queue' | 'sources'> {
  readonly define: (runtime: Runtime) => ControllerDefinition;
}

/** What has been registered with an operator. It is closed when the set-ups have run. */
export class Registry {
  readonly setups: Setup[] = [];
  readonly controllers: RegisteredController[] = [];
  readonly tasks: ((runtime: Runtime, leadership: Leadership) => Promise<void> | void)[] = [];
  readonly checks: Check[] = [];
  /** The finalizers that the object controllers manage. */
  readonly finalizers = new Set<string>();
  readonly #names = new Set<string>();
  #isOpen = true;

  get isOpen(): boolean {
    return this.#isOpen;
  }

  close(): void {
    this.#isOpen = false;
  }

  /** Throws unless `name` is a DNS label that no other `what` has. */
  reserveName(what: string, name: string): void {
    assertName(`a ${what}`, name);
    if (this.#names.has(`${what} ${name}`))
      throw new Error(`there is already a ${what} "${name}"; give this one another name`);
    this.#names.add(`${what} ${name}`);
  }
}

/** Throws `TypeError` unless `name` is a DNS label. */
export function assertName(what: string, name: string): void {
  if (typeof name === 'string' && isDnsLabel(name)) return;
  throw new TypeError(
    `${JSON.stringify(name)} cannot name ${what}; use up to 63 lower-case letters, digits and hyphens`,
  );
}
