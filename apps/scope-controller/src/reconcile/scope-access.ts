import { ForbiddenError, Namespace, parseKey, RoleBinding, type KubeClient } from 'coppice/kube';
import { writeBindings } from './write.ts';
import { scopeAccessBinding, planBindings } from '../plan/bindings.ts';

/**
 * The namespace that an OperatorScope is in. The chart's binding there goes when the namespace is
 * deleted or delisted, so the controller holds one of its own for as long as it holds the scope.
 */
export class Home {
  readonly #client: KubeClient;
  readonly #name: string;
  readonly #binding: RoleBinding;

  /** `own` is the controller's namespace, and `key` the scope's. */
  constructor(client: KubeClient, own: string, key: string) {
    this.#client = client;
    this.#name = parseKey(key).namespace ?? '';
    this.#binding = scopeAccessBinding(this.#name, key, own);
  }

  async isTerminating(): Promise<boolean> {
    const { metadata } = await this.#client.get(Namespace, { name: this.#name });
    return metadata.deletionTimestamp !== undefined;
  }

  async hold(): Promise<void> {
    const existing = await this.#existing();
    const terminating =
      existing.some((it) => it.metadata.deletionTimestamp) && (await this.isTerminating());
    await writeBindings(this.#client, planBindings([this.#binding], existing, terminating));
  }

  /** A refusal means that the hold has already gone, and the controller's rights with it. */
  async release(): Promise<undefined> {
    const existing = await this.#existing().catch((error: unknown) => {
      if (error instanceof ForbiddenError) return [];
      throw error;
    });
    await writeBindings(this.#client, planBindings([], existing, false));
  }

  async #existing(): Promise<RoleBinding[]> {
    const binding = await this.#client.find(RoleBinding, this.#binding.metadata);
    return binding ? [binding] : [];
  }
}
