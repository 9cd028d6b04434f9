import { keyOf, type ObjectName } from 'coppice/kube';
import { qualifiedName } from 'coppice/workqueue';
import { connect } from '../cluster.ts';
import { openControllers, type ControllerFacts } from './controllers.ts';
import { noController } from './report.ts';
import { describeObject, findTarget, parseTarget, type ObjectFlags } from './target.ts';
import { fromReach } from './verdict.ts';

/** What `coppice reconcile` prints. */
export interface Forced {
  object: ObjectName & { apiVersion: string; kind: string };
  controllers: { queue: string; operatorNamespace?: string; queued: boolean; message?: string }[];
}

const absent = 'There is no such object.';

/**
 * Queues the object with each controller that can see it, or that lists it as terminal: only a run
 * takes a key off that list. Rejects if there is no such controller.
 */
export async function forceRun(
  first: string,
  second: string | undefined,
  flags: ObjectFlags,
): Promise<Forced> {
  const named = parseTarget(first, second);
  await using client = await connect(flags);
  const target = await findTarget(client, named, flags.namespace);
  const { apiVersion, kind } = target.resource;
  const object = { apiVersion, kind, ...target.key };
  const refusal = (why: string) => new Error(`cannot reconcile ${describeObject(object)}. ${why}`);
  await using found = await openControllers(client, target, flags);
  if (!target.object && !found.facts.some(({ key }) => key.terminal)) throw refusal(absent);
  if (found.facts.length === 0) throw refusal(noController(target, found.unidentified));

  const controllers: Forced['controllers'] = [];
  for (const facts of found.facts) {
    const { queue, key, answers } = facts;
    const obstacle = target.object ? fromReach(facts)?.message : absent;
    const blocked = key.terminal ? undefined : obstacle;
    if (!blocked)
      await found.admin.force(queue, keyOf(target.key), { tenant: answers?.[0]?.tenant });
    const message = blocked ?? delayOf(facts);
    controllers.push({
      queue: queue.name,
      operatorNamespace: queue.namespace,
      queued: !blocked,
      message,
    });
  }
  if (controllers.some(({ queued }) => queued)) return { object, controllers };
  throw refusal(controllers.map(({ queue, message = '' }) => `${queue}: ${message}`).join(' '));
}

function delayOf({ queue }: ControllerFacts): string | undefined {
  if (queue.paused) return `It waits for "coppice queues resume ${qualifiedName(queue)}".`;
  return queue.workers === 0 ? 'It waits for a replica of the operator to start.' : undefined;
}
