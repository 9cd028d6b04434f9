import { randomUUID } from 'node:crypto';
import { messageOf } from 'coppice/kube';
import type { RedisConnection } from 'coppice/redis';
import type { Logger } from 'coppice/telemetry';
import type { Operations, Script } from './script.ts';

export interface SessionOptions<Ops extends Operations<Ops>> {
  redis: RedisConnection;
  script: Script<Ops>;
  prefix: string;
  log: Logger;
  /** Called when Redis has lost a call that it had confirmed, or has found `damage` and rebuilt. */
  onLoss(damage?: string): void;
}

/**
 * One client's calls on a queue or map. They are numbered, and Redis stores the latest number along
 * with the call's effects. So a wipe, an old snapshot, a rebuild and a failover to a replica that
 * lagged all show in the same way, on the very next call. An outage that lost nothing does not.
 */
export class Session<Ops extends Operations<Ops>> {
  readonly #options: SessionOptions<Ops>;
  readonly #refusals = new Map<keyof Ops, string>();
  #state = newState();

  constructor(options: SessionOptions<Ops>) {
    this.#options = options;
  }

  /** Says why calls are failing, if they are. */
  problem(): string | undefined {
    return this.#options.redis.problem() ?? this.#refusals.values().next().value;
  }

  /** Says why Redis refused the last call of `op`, if it could be reached and did. */
  refusalOf(op: keyof Ops): string | undefined {
    return this.#refusals.get(op);
  }

  /** Rejects if Redis is away, refuses the call or has lost earlier ones. Callers try again. */
  async call<Op extends keyof Ops>(op: Op, input: Ops[Op]['input']): Promise<Ops[Op]['reply']> {
    // Until a call is confirmed the next has nothing to check, and would hide a loss between them.
    while (this.#state.opening) await this.#state.opening;
    const state = this.#state;
    const sending = this.#send(state, op, input);
    if (state.confirmed === 0) {
      const opened = () => (state.opening = undefined);
      state.opening = sending.then(opened, opened);
    }
    return sending;
  }

  async #send<Op extends keyof Ops>(state: SessionState, op: Op, input: Ops[Op]['input']) {
    const { redis, script, prefix, log } = this.#options;
    const unreachable = redis.problem();
    if (unreachable !== undefined) throw new Error(unreachable);
    const session = { id: state.id, call: ++state.calls, confirmed: state.confirmed };
    const reply = await script
      .run(redis.client, prefix, { op, input, session })
      .catch((error: unknown) => {
        const cause = messageOf(error);
        if (!this.problem()) log.warn({ cause }, 'a call to Redis failed; trying again');
        if (!redis.problem()) this.#refusals.set(op, `a call to Redis failed: ${cause}`);
        throw error;
      });
    this.#refusals.delete(op);
    const { lost, damage, previousCall = 0 } = reply;
    // A cluster's client can resend a call to a new primary after later calls were confirmed.
    const overtaken = previousCall < state.confirmed && state.confirmed < session.call;
    if ((lost ?? overtaken) && state === this.#state) {
      this.#state = newState();
      this.#options.onLoss(damage);
    }
    if (lost) throw new Error('Redis has lost data');
    state.confirmed = Math.max(state.confirmed, session.call);
    return reply;
  }
}

interface SessionState {
  id: string;
  calls: number;
  confirmed: number;
  opening?: Promise<undefined>;
}

function newState(): SessionState {
  return { id: randomUUID(), calls: 0, confirmed: 0 };
}
