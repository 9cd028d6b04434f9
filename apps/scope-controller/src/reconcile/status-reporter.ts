import { messageOf } from 'coppice/kube';
import type { OperatorScope } from 'coppice/tenancy';
import type { Run } from 'coppice/workqueue';
import type { Parts } from './run.ts';
import { OutdatedError } from './status-writer.ts';
import type { NamespaceStatus } from '../plan/namespace-status.ts';
import type { Problem } from '../plan/effective-spec.ts';
import { MissingRoleError } from './verifier.ts';

/** The controller has no rights in a namespace that a scope wants. */
export class ForbiddenNamespaceError extends Error {
  override readonly name = 'ForbiddenNamespaceError';
}

/** Fewer failures than this, about a second's worth, are not yet worth reporting. */
export const patience = 6;

/** Reports one namespace's run to each scope's status, and keeps one scope's failure from the rest. */
export class StatusReporter {
  readonly #parts: Parts;
  readonly #run: Run;
  readonly #errors: unknown[] = [];

  constructor(parts: Parts, run: Run) {
    this.#parts = parts;
    this.#run = run;
  }

  get failed(): boolean {
    return this.#errors.length > 0;
  }

  /** Resolves once the status has `entry`. Rejects if the scope's spec has since changed. */
  async record(scope: OperatorScope, entry: NamespaceStatus): Promise<void> {
    await this.#amend(scope, () => entry);
  }

  /**
   * Does `work` for the scope `key`, and gives `undefined` if it fails. With `leavesBindings`, a
   * failure puts the namespace on standby, so that what was made can be found again.
   */
  async attempt<T>(key: string, work: () => Promise<T>, { leavesBindings = false } = {}) {
    try {
      return await work();
    } catch (error) {
      this.#errors.push(error);
      const scope = this.#parts.view.scopes.all.get(key);
      const problem = this.#problemOf(error);
      if (!scope || !(problem ?? leavesBindings)) return undefined;
      await this.#amend(scope, (old) => ({
        ...old,
        state: old.state ?? (leavesBindings ? 'standby' : undefined),
        problem: problem ?? old.problem,
      })).catch((failure: unknown) => this.#errors.push(failure));
      return undefined;
    }
  }

  throwIfFailed(): void {
    if (this.failed) throw this.#errors[0];
  }

  #amend(scope: OperatorScope, change: (old: NamespaceStatus) => NamespaceStatus) {
    return this.#parts.status.write(scope, this.#run, { entry: [this.#run.key, change] });
  }

  #problemOf(error: unknown): Problem | undefined {
    const message = messageOf(error).slice(0, 1024);
    if (error instanceof MissingRoleError) {
      return { reason: 'ClusterRoleNotFound', message, clusterRole: error.role };
    }
    if (error instanceof OutdatedError || this.#run.failures < patience) return undefined;
    const isForbidden = error instanceof ForbiddenNamespaceError;
    return { reason: isForbidden ? 'NamespaceForbidden' : 'GrantFailed', message };
  }
}
