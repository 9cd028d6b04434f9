import { shortList } from '#base';
import type { Namespace } from 'coppice/kube';
import type { Forest } from './forest.ts';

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

/** The resources of which a terminating namespace still has objects, once Kubernetes has said. */
export function resourcesLeftIn(namespace: Namespace): string[] | undefined {
  return listIn(namespace, 'NamespaceContentRemaining')?.map((it) => it.replace(/\.? has .*/, ''));
}

/** The message of such a condition is a sentence, a colon and a list. */
function listIn({ status }: Namespace, type: string): string[] | undefined {
  const condition = status?.conditions?.find((it) => it.type === type);
  if (condition?.status !== 'True') return condition && [];
  const { message = '' } = condition;
  return message.slice(message.indexOf(': ') + 2).split(', ');
}

function causesIn(namespace: Namespace): string[] {
  const { metadata, spec, status } = namespace;
  const failures = (status?.conditions ?? []).filter(
    (it) => it.status === 'True' && it.type.endsWith('Failure'),
  );
  const finalizers = listIn(namespace, 'NamespaceFinalizersRemaining') ?? [];
  const foreign = finalizers.filter((it) => !ownFinalizer.test(it));
  const resources = resourcesLeftIn(namespace) ?? [];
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
