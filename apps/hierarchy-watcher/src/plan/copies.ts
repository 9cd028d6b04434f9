import type { Unstructured } from 'coppice/kube';
import { selectionOf, type PropagationMode } from 'coppice/tenancy';
import {
  copyOf,
  isSource,
  isUpToDate,
  needsReplacing,
  originOf,
  updateOf,
  type UnpropagatedKeys,
} from './copy.ts';

/** One namespace and one kind, with all that affects its copies. */
export interface CopyInputs {
  readonly mode: PropagationMode;
  readonly namespace: string;
  readonly labels: Readonly<Record<string, string>>;
  /** The objects of its ancestors, the highest ancestor's first. */
  readonly above: readonly Unstructured[];
  /** Its own objects, copies or not. */
  readonly existing: readonly Unstructured[];
}

export type CopyStep =
  | { action: 'create' | 'update'; source: Unstructured; copy: Unstructured }
  | { action: 'replace'; source: Unstructured; copy: Unstructured; existing: Unstructured }
  | { action: 'delete'; existing: Unstructured };

/** A namespace's own object that has the name that a copy needs. */
export interface Collision {
  readonly source: Unstructured;
  readonly own: Unstructured;
}

/** The writes that bring a namespace's copies up to date. None touches an object that is not a copy. */
export function planCopies(inputs: CopyInputs, unpropagated: UnpropagatedKeys): CopyStep[] {
  if (inputs.mode === 'Ignore') return [];
  const sources = sourcesFor(inputs);
  const byName = new Map(inputs.existing.map((object) => [object.metadata.name, object]));
  const steps: CopyStep[] = [];
  for (const [name, source] of sources) {
    if (source === 'undecided') continue;
    const existing = byName.get(name);
    const copy = copyOf(source, inputs.namespace, unpropagated);
    if (!existing) steps.push({ action: 'create', source, copy });
    else if (originOf(existing) === undefined || isUpToDate(existing, copy)) continue;
    else if (!needsReplacing(existing, copy)) {
      steps.push({ action: 'update', source, copy: updateOf(existing, copy) });
    } else if (isLiveCopy(existing)) steps.push({ action: 'replace', source, copy, existing });
  }
  for (const [name, existing] of byName) {
    if (isLiveCopy(existing) && !sources.has(name)) steps.push({ action: 'delete', existing });
  }
  return steps;
}

export function collisionsIn(inputs: CopyInputs): Collision[] {
  const sources = sourcesFor(inputs);
  return inputs.existing.flatMap((own) => {
    const source = sources.get(own.metadata.name);
    return typeof source === 'object' && originOf(own) === undefined ? [{ source, own }] : [];
  });
}

/** Whether a mode makes copies at all. */
export function makesCopies(mode: PropagationMode | undefined): boolean {
  return mode === 'Propagate' || mode === 'AllowPropagate';
}

/**
 * The source of each name that reaches the namespace: the highest that selects it. A selector that
 * does not parse leaves its name undecided, so that a typing error takes no policy away.
 */
function sourcesFor({ mode, labels, above }: CopyInputs): Map<string, Unstructured | 'undecided'> {
  const sources = new Map<string, Unstructured | 'undecided'>();
  if (!makesCopies(mode)) return sources;
  for (const object of above) {
    const { name } = object.metadata;
    if (sources.has(name) || !isSource(object)) continue;
    const selection = selectionOf(object);
    if (selection instanceof Error) sources.set(name, 'undecided');
    else if ((mode === 'Propagate' || selection.isExplicit) && selection.matches(labels)) {
      sources.set(name, object);
    }
  }
  return sources;
}

function isLiveCopy(object: Unstructured): boolean {
  return originOf(object) !== undefined && !object.metadata.deletionTimestamp;
}
