import type { QueueReply, ReplicaOps, Step } from './protocol.ts';
import type { TakenKey } from '../runner.ts';

export type StepReply = QueueReply & { taken?: TakenKey };

/** Small enough that this process works on one batch while Redis works on another. */
const batchSize = 8;

/**
 * Sends the steps that a worker's slots make at the same moment in one call, since most of a call's
 * cost is the same for one step as for several. No step waits for a later one.
 */
export class StepBatcher {
  readonly #send: (steps: Step[]) => Promise<ReplicaOps['next']['reply']>;
  #batch: { steps: Step[]; reply: Promise<ReplicaOps['next']['reply']> } | undefined;

  constructor(send: (steps: Step[]) => Promise<ReplicaOps['next']['reply']>) {
    this.#send = send;
  }

  /** Rejects if the call fails. */
  async add(step: Step): Promise<StepReply> {
    if (!this.#batch || this.#batch.steps.length === batchSize) this.#batch = this.#open();
    const { steps, reply } = this.#batch;
    const at = steps.push(step) - 1;
    const { taken, more, dueInMs } = await reply;
    return { more, dueInMs, taken: taken[at] || undefined };
  }

  #open() {
    const steps: Step[] = [];
    const gathered = new Promise<void>((resolve) => process.nextTick(resolve));
    const reply = gathered.then(() => {
      if (this.#batch?.steps === steps) this.#batch = undefined;
      return this.#send(steps);
    });
    return { steps, reply };
  }
}
