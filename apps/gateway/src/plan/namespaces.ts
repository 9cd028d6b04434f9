import { parseSelector, type KubeObject, type Namespace } from 'coppice/kube';
import type { Selection } from './query.ts';
import { Refusal } from './refusal.ts';

/** What is shown of a namespace of the scope whose object the account may not read. */
export function standIn(name: string): Namespace {
  return {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, resourceVersion: '1', labels: { 'kubernetes.io/metadata.name': name } },
    status: { phase: 'Active' },
  };
}

const phaseOf = ({ metadata }: KubeObject) =>
  metadata.deletionTimestamp ? 'Terminating' : 'Active';

/** Compiles the selectors. Throws a `Refusal` for a field by which Namespaces cannot be selected. */
export function namespaceFilter(selection: Selection): (namespace: KubeObject) => boolean {
  const hasLabels = parseSelector(selection.labelSelector);
  const terms = selection.fieldSelector.split(',').filter(Boolean);
  const tests = terms.map((term) => {
    const [, field, sign, value] = /^(metadata\.name|status\.phase)(!=|==?)(.*)$/.exec(term) ?? [];
    if (!field) {
      const problem = `cannot select Namespaces by ${JSON.stringify(term)}`;
      throw new Refusal('invalid', `${problem}; use metadata.name or status.phase`);
    }
    return (it: KubeObject) =>
      ((field === 'status.phase' ? phaseOf(it) : it.metadata.name) === value) === (sign !== '!=');
  });
  return (it) => hasLabels(it.metadata.labels) && tests.every((test) => test(it));
}

export const namespaceColumns = [
  { name: 'Name', type: 'string', format: 'name', description: 'Its name.', priority: 0 },
  { name: 'Status', type: 'string', format: '', description: 'Its phase.', priority: 0 },
  { name: 'Age', type: 'string', format: '', description: 'Time since it was made.', priority: 0 },
];

/** `now` is in milliseconds since 1970. */
export function namespaceCells(namespace: KubeObject, now: number): string[] {
  const { name, creationTimestamp } = namespace.metadata;
  const age = creationTimestamp && formatAge(now - Date.parse(creationTimestamp));
  return [name, phaseOf(namespace), age ?? '<unknown>'];
}

/** In the largest unit of which there are two. */
function formatAge(ms: number): string {
  const units = Object.entries({ y: 365 * 86_400_000, d: 86_400_000, h: 3_600_000, m: 60_000 });
  const [unit, size] = units.find(([, length]) => ms >= 2 * length) ?? ['s', 1000];
  return `${Math.max(Math.floor(ms / size), 0)}${unit}`;
}
