import { randomBytes } from 'node:crypto';
import { sleep, type Clock } from '#base';
import type { KubeClient, RoleBinding } from 'coppice/kube';
import { accessBinding, witnessPrefix } from '../plan/bindings.ts';
import type { Account, EffectiveSpec } from '../plan/effective-spec.ts';

/** A binding names a ClusterRole that does not exist, so it grants nothing. */
export class MissingRoleError extends Error {
  override readonly name = 'MissingRoleError';
  readonly role: string;

  constructor(role: string) {
    super(`the ClusterRole ${JSON.stringify(role)} in spec.clusterRoles does not exist`);
    this.role = role;
  }
}

interface Question {
  verb: string;
  group?: string;
  resource: string;
}

/** No sensible role allows this, so the answer lists every role that could not be found. */
const unanswerable = { verb: 'confirm', group: 'coppice.dev', resource: 'grants' };
const holdersRight = { verb: 'list', group: 'rbac.authorization.k8s.io', resource: 'rolebindings' };
const patienceMs = 5_000;

/**
 * Waits for bindings in one namespace to be in effect, which is a little after they are stored.
 *
 * The controller cannot read ClusterRoles, so it does not know what to ask. Usually the operator
 * may list its resource, and the answer names the new binding. Otherwise the controller adds a
 * witness to its own hold: an account in its own namespace that does not exist. RBAC learns of
 * RoleBindings in the order they were written, so once it knows the witness it knows the rest.
 */
export class GrantVerifier {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #own: string;
  readonly #clock: Clock;
  #lastWitness: Promise<unknown> = Promise.resolve();

  constructor(client: KubeClient, where: { namespace: string; own: string }, clock: Clock) {
    this.#client = client;
    this.#namespace = where.namespace;
    this.#own = where.own;
    this.#clock = clock;
  }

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
      assertRolesExist((await this.#ask(account, unanswerable)).reason, bindings);
    await checkRoles();
    // The hold has room for one witness, so scopes take turns.
    const turn = this.#lastWitness.then(() => this.#awaitWitness());
    this.#lastWitness = turn.catch(() => undefined);
    await turn;
    await checkRoles();
  }

  async #awaitWitness(): Promise<void> {
    const witness = { namespace: this.#own, name: witnessPrefix + randomBytes(8).toString('hex') };
    const hold = accessBinding(this.#namespace, this.#own);
    const subjects = [...(hold.subjects ?? []), { kind: 'ServiceAccount', ...witness }];
    await this.#client.patch(hold, { subjects });
    const deadline = this.#clock.now() + patienceMs;
    for (let pauseMs = 1; !(await this.#ask(witness, holdersRight)).allowed; pauseMs *= 2) {
      if (this.#clock.now() > deadline)
        throw new Error('the API server does not honour the grant yet');
      await sleep(this.#clock, Math.min(pauseMs, 250));
    }
  }

  async #ask(account: Account, question: Question) {
    const namespace = this.#namespace;
    const review = (await this.#client.request({
      method: 'POST',
      path: `/apis/authorization.k8s.io/v1/namespaces/${namespace}/localsubjectaccessreviews`,
      body: {
        spec: {
          user: `system:serviceaccount:${account.namespace}:${account.name}`,
          resourceAttributes: { namespace, ...question },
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
    throw new MissingRoleError(roleRef.name);
  }
}
