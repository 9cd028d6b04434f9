import type { Namespace } from 'coppice/kube';
import type { Forest } from './forest.ts';
import { shortList } from './short-list.ts';

/** Coppice's finalizers only wait for something else, which is named in their place. */
const ownFinalizer = /^(?:hnc\.x-k8s\.io|coppice\.dev)[/ ]/;
const maxLength = 400;

/**
 * What keeps a terminating namespace, and those below it, from going, if Kubernetes has said. Tenants
 * cannot read that themselves, since their RoleBindings go first.
 */
export function holdersOf(forest: Forest, name: string): string | undefined {
  const holders = forest.records
    .labelledWith(name)
    .sort()
    .flatMap((it) => {
      const namespace = forest.records.namespace(it);
      const causes = namespace?.metadata.deletionTimestamp ? causesIn(namespace) : [];
      return causes.length > 0 ? `in "${it}", ${causes.join(' and ').slice(0, maxLength)}` : [];
    });
  return holders.length > 0 ? shortList(holders) : undefined;
}

function causesIn({ metadata, spec, status }: Namespace): string[] {
  const conditions = (status?.conditions ?? []).filter((it) => it.status === 'True');
  const failures = conditions.filter(({ type }) => type.endsWith('Failure'));
  // Each of these messages is a sentence, a colon and a list.
  const listIn = (type: string) =>
    conditions
      .filter((it) => it.type === type)
      .flatMap(({ message = '' }) => message.slice(message.indexOf(': ') + 2).split(', '));
  const finalizers = listIn('NamespaceFinalizersRemaining');
  const foreign = finalizers.filter((it) => !ownFinalizer.test(it));
  const resources = listIn('NamespaceContentRemaining').map((it) => it.replace(/\.? has .*/, ''));
  const remaining = `what remains of ${resources.join(', ')}`;
  return [
    ...(foreign.length > 0 ? [`the finalizer ${foreign.join(', ')}, on ${remaining}`] : []),
    ...(finalizers.length === 0 && resources.length > 0 ? [remaining] : []),
    ...failures.map(({ type, message }) => message ?? type),
    ...[...(metadata.finalizers ?? []), ...(spec?.finalizers ?? [])]
      .filter((it) => it !== 'kubernetes')
      .map((it) => `the Namespace's own finalizer ${it}`),
  ];
}
