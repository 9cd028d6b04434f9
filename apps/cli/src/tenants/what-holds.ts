import type { Namespace } from 'coppice/kube';

/** What keeps a terminating namespace from going, if Kubernetes has said. */
export function whatHolds({ status }: Namespace): string | undefined {
  const causes = (status?.conditions ?? []).filter((it) => it.status === 'True');
  return causes.length > 0 ? causes.map(({ message }) => message).join('; ') : undefined;
}
