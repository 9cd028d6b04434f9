import { randomBytes } from 'node:crypto';
import { retry } from '#base';
import type { ResourceName, RoleBinding } from 'coppice/kube';
import { accessBinding, witnessPrefix } from '../plan/bindings.ts';
import type { EffectiveSpec, ServiceAccountRef } from '../plan/effective-spec.ts';
import { ProblemError } from './problem-error.ts';
import type { ScopeRun } from './run.ts';

/** No sensible role allows this, so the answer lists every role that could not be found. */
const neverAllowed = { verb: 'confirm', group: 'coppice.dev', resource: 'grants' };
const listBindings = { verb: 'list', group: 'rbac.authorization.k8s.io', resource: 'rolebindings' };

/**
 * Waits for bindings in one namespace to be in effect, which is a little after they are stored.
 *
 * The controller cannot read ClusterRoles, so it does not know which right to ask about. Usually
 * the operator may list its resource, and the answer names the new binding. Otherwise the controller
 * adds a witness to its access binding: an account that does not exist. RBAC learns of RoleBindings
 * in the order they were written, so once it knows the witness it knows the rest.
 */
export class GrantVerifier {
  readonly #run: ScopeRun;
  readonly #namespace: string;
  #lastWitness: Promise<unknown> = Promise.resolve();

  constructor(run: ScopeRun, namespace: string) {
    this.#run = run;
    this.#namespace = namespace;
  }

  /** Throws a `ProblemError` if a role does not exist, and an `Error` if RBAC lags by over 5 s. */
  async confirm(
    { account, resources }: EffectiveSpec,
    bindings: readonly RoleBinding[],
  ): Promise<void> {
    const [resource] = resources;
    const only = bindings.length === 1 ? bindings[0] : undefined;
    for (let tries = 0; resource && only && tries < 3; tries++) {
      const { allowed, reason } = await this.#ask(account, { verb: 'list', ...resource });
      if (allowed && reason.includes(`"${only.metadata.name}/${this.#namespace}"`)) return;
      assertRolesExist(reason, bindings);
      if (allowed) break;
    }
    // Asked before the witness too, so that the retries for a missing role write nothing.
    const checkRoles = async () =>
      assertRolesExist((await this.#ask(account, neverAllowed)).reason, bindings);
    await checkRoles();
    // The access binding has room for one witness, so scopes use it one after another.
    const witnessed = this.#lastWitness.then(() => this.#awaitWitness());
    this.#lastWitness = witnessed.catch(() => undefined);
    await witnessed;
    await checkRoles();
  }

  async #awaitWitness(): Promise<void> {
    const { client, clock, signal, state } = this.#run;
    const name = witnessPrefix + randomBytes(8).toString('hex');
    const witness = { namespace: state.controllerNamespace, name };
    const access = accessBinding(this.#namespace, state.controllerNamespace);
    const subjects = [...(access.subjects ?? []), { kind: 'ServiceAccount', ...witness }];
    await client.patch(access, { subjects });
    const assertAllowed = async () => {
      if ((await this.#ask(witness, listBindings)).allowed) return;
      throw new Error('the API server does not honour the grant yet');
    };
    await retry(assertAllowed, {
      clock,
      signal,
      backoff: { baseMs: 1, maxMs: 250 },
      timeoutMs: 5_000,
    });
  }

  async #ask(account: ServiceAccountRef, attributes: ResourceName & { verb: string }) {
    const namespace = this.#namespace;
    const review = (await this.#run.client.request({
      method: 'POST',
      path: `/apis/authorization.k8s.io/v1/namespaces/${namespace}/localsubjectaccessreviews`,
      body: {
        spec: {
          user: `system:serviceaccount:${account.namespace}:${account.name}`,
          resourceAttributes: { namespace, ...attributes },
        },
      },
    })) as { status: { allowed: boolean; reason?: string } };
    return { reason: '', ...review.status };
  }
}

function assertRolesExist(reason: string, bindings: readonly RoleBinding[]): void {
  for (const { roleRef } of bindings) {
    const role = JSON.stringify(roleRef.name);
    if (!reason.includes(`clusterrole.rbac.authorization.k8s.io ${role} not found`)) continue;
    const message = `the ClusterRole ${role} in spec.clusterRoles does not exist`;
    throw new ProblemError({ reason: 'ClusterRoleNotFound', message, clusterRole: roleRef.name });
  }
}
