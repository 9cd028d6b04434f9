import type { Runtime } from 'coppice/controller';
import type { Term } from 'coppice/kube';
import { publishTree } from 'coppice/tenancy';
import type { Structure } from '../watch/structure.ts';

/** Publishes the members to Redis for the length of a term. */
export function feedTree(
  structure: Structure,
  { redis, telemetry }: Runtime,
  { epoch, signal }: Term,
): Disposable {
  const stack = new DisposableStack();
  if (!redis) return stack;
  const nodes = [...structure.names()].flatMap((name) => structure.forest.nodeOf(name) ?? []);
  const publisher = publishTree(redis, { epoch, nodes, signal, telemetry });
  const publish = (name: string) => {
    const node = structure.forest.nodeOf(name);
    if (node) publisher.set(node);
    else publisher.delete(name);
  };
  stack.use(
    structure.changes.add(({ name, isInherited }) =>
      (isInherited ? structure.forest.subtreeOf(name) : [name]).forEach(publish),
    ),
  );
  stack.use(structure.upheavals.add(() => structure.names().forEach(publish)));
  return stack;
}
