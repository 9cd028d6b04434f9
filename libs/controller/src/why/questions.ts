import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { systemClock, tryParseJson, Waiters } from '#base';
import type { ObjectName } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import type { QueueBackend, SharedMap } from 'coppice/workqueue';
import * as z from 'zod';

// Only a replica knows its scope, its cache and its predicates. Asking it when somebody wants to know
// costs a reconcile nothing. In the operator's map, a question is under `QUEUE ID`, and each
// replica's answer is under `QUEUE ID ANSWER-ID`.

/** Asks a controller's replicas about one object. */
export interface Question {
  key: ObjectName;
  /** The object's resource version, if it exists. A replica whose cache is older asks the server. */
  version?: string;
}

/** What keeps a replica from reconciling an object, or its latest change. */
export type Blocker =
  | { type: 'outside-scope' | 'no-grant' | 'not-synced' | 'not-selected' }
  /** The operator is sharded, and the object is another replica's. */
  | { type: 'other-shard' }
  | { type: 'invalid'; error: string }
  /** The predicate turned away the event that brought `version`. If `always`, it fails as an add too. */
  | { type: 'filtered'; version: string; agoMs: number; always: boolean };

/** What one replica knows of an object. Its text is untrusted. */
export interface ReplicaAnswer {
  replica: string;
  /** The tenant that a run of the object would count against. */
  tenant: string;
  blocker?: Blocker;
}

const questionSchema: z.ZodType<Question> = z.object({
  key: z.object({ namespace: z.string().optional(), name: z.string() }),
  version: z.string().optional(),
});

const answerSchema: z.ZodType<ReplicaAnswer> = z.object({
  replica: z.string(),
  tenant: z.string(),
  blocker: z
    .union([
      z.object({
        type: z.enum(['outside-scope', 'no-grant', 'not-synced', 'not-selected', 'other-shard']),
      }),
      z.object({ type: z.literal('invalid'), error: z.string() }),
      z.object({
        type: z.literal('filtered'),
        version: z.string(),
        agoMs: z.number(),
        always: z.boolean(),
      }),
    ])
    .optional(),
});

/** A replica that has just died still counts as a worker, so the first answer shortens the wait. */
const stragglersMs = 1_500;
/** The replicas remove an entry of this age, in case whoever asked has died. */
const entryLifeMs = 60_000;

/** The map through which an operator's replicas are asked. It closes with `queues`. */
export function openQuestions(queues: QueueBackend, operator: string): SharedMap {
  return queues.sharedMap(`${operator}.questions`);
}

/**
 * Asks the replicas of the object controller whose queue is `queue` what they know of an object.
 * `queues` must be those of the operator's namespace. Resolves once `replicas` of them have answered,
 * or soon after the first has. Gives no answer if none comes in `timeoutMs`, as when Redis is away.
 */
export async function askReplicas(
  queues: QueueBackend,
  queue: string,
  question: Question,
  { replicas, timeoutMs }: { replicas: number; timeoutMs: number },
): Promise<ReplicaAnswer[]> {
  const [operator = ''] = queue.split('.');
  await using map = openQuestions(queues, operator);
  const id = `${queue} ${randomUUID()}`;
  const answers = new Map<string, ReplicaAnswer>();
  const waiters = new Waiters(systemClock);
  using _changes = map.onChange((key, value) => {
    const answer = key.startsWith(`${id} `) && tryParseJson(answerSchema, value);
    if (answer) answers.set(key, answer);
    waiters.recheck();
  });
  map.set(id, JSON.stringify(question));
  const isAnswered = () =>
    answers.size >= Math.max(replicas, 1) ||
    answers.values().some(({ blocker }) => blocker?.type !== 'other-shard');
  if (await waiters.until(isAnswered, { timeoutMs }))
    await waiters.until(() => answers.size >= replicas, { timeoutMs: stragglersMs });
  for (const key of [id, ...answers.keys()]) map.set(key, undefined);
  return [...answers.values()];
}

/** Answers the questions about `queue`'s keys, until the result is disposed of. */
export function answerQuestions(
  map: SharedMap,
  queue: string,
  { clock, log }: Telemetry,
  answer: (question: Question) => Promise<Omit<ReplicaAnswer, 'replica'>>,
): Disposable {
  const expiries = new Map<string, () => void>();
  const reply = async (id: string, question: Question) => {
    const own = { replica: hostname(), ...(await answer(question)) };
    if (expiries.has(id)) map.set(`${id} ${randomUUID()}`, JSON.stringify(own));
  };
  const follow = (id: string, value: string | undefined) => {
    if (!id.startsWith(`${queue} `)) return;
    expiries.get(id)?.();
    expiries.delete(id);
    if (value === undefined) return;
    expiries.set(
      id,
      clock.after(entryLifeMs, () => map.set(id, undefined)),
    );
    const question = tryParseJson(questionSchema, value);
    if (!question) return;
    reply(id, question).catch((err: unknown) =>
      log.warn({ err, controller: queue }, 'cannot answer a question about an object'),
    );
  };
  for (const [id, value] of [...map.entries()]) follow(id, value);
  const changes = map.onChange(follow);
  return {
    [Symbol.dispose]() {
      changes[Symbol.dispose]();
      for (const cancel of expiries.values()) cancel();
      expiries.clear();
    },
  };
}
