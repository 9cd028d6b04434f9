import {
  chooseSources,
  selectionOf,
  type PropagationMode,
  type SourceSelection,
} from 'coppice/tenancy';
import { isCopy, isSource, type Copy, type ObjectSummary, type SourceObject } from './summary.ts';

/** One namespace and one resource, with all that affects its copies. */
export interface CopyInputs {
  readonly mode: PropagationMode;
  /** Whether the resource is Roles or RoleBindings, whose copies must never outgrant their sources. */
  readonly isAccess: boolean;
  readonly labels: Readonly<Record<string, string>>;
  /** The objects of its ancestors, the highest ancestor's first. */
  readonly above: readonly ObjectSummary[];
  /** Its own objects, copies or not. */
  readonly existing: readonly ObjectSummary[];
  /** In a halted namespace, existing copies follow their own sources and no others are made. */
  readonly isHalted?: boolean;
  readonly isOverLimit: (source: SourceObject) => boolean;
}

/**
 * - `update` compares the copy with the server's first, and may find that there is nothing to write.
 * - `delete-if-changed` does too, and deletes the copy in place of a write that a limit forbids.
 */
export type CopyStep =
  | { readonly action: 'create'; readonly source: SourceObject }
  | { readonly action: 'update'; readonly source: SourceObject; readonly existing: Copy }
  | { readonly action: 'delete-if-changed'; readonly source: SourceObject; readonly existing: Copy }
  | { readonly action: 'delete'; readonly existing: Copy };

/** A namespace's own object that has the name that a copy needs. */
export interface Collision {
  readonly source: SourceObject;
  readonly own: ObjectSummary;
}

/** A summary never changes, so each source's selectors are parsed once. */
const selections = new WeakMap<SourceObject['source'], SourceSelection | Error>();

/**
 * The steps that bring a namespace's copies up to date, deletions first. None touches an object that
 * is not a copy. `isCurrent` says whether a copy is known to need no write.
 */
export function planCopies(
  inputs: CopyInputs,
  isCurrent: (copy: Copy, source: SourceObject) => boolean,
): CopyStep[] {
  if (inputs.mode === 'Ignore') return [];
  const sources = sourcesFor(inputs);
  const byName = new Map(inputs.existing.map((object) => [object.metadata.name, object]));
  const deletions = inputs.existing
    .filter(isCopy)
    // A finalizer keeps a deleted copy in force, so one that grants access still has a step to go.
    .filter(({ metadata, copy }) => !metadata.deletionTimestamp || copy.grantsAccess)
    .filter(({ metadata }) => !sources.has(metadata.name))
    .map((existing): CopyStep => ({ action: 'delete', existing }));
  const writes = [...sources].flatMap(([name, source]): CopyStep[] => {
    const existing = byName.get(name);
    if (!existing) return [{ action: 'create', source }];
    if (!isCopy(existing) || isCurrent(existing, source)) return [];
    if (inputs.isOverLimit(source)) {
      return inputs.isAccess ? [{ action: 'delete-if-changed', source, existing }] : [];
    }
    // The change may be meant for fewer namespaces, so a mistyped selector holds it back.
    const isFrozen = source.source.selectorError !== undefined && !inputs.isAccess;
    return isFrozen ? [] : [{ action: 'update', source, existing }];
  });
  return [...deletions, ...writes];
}

/** The namespace's own objects that are in the way of copies. */
export function collisionsIn(inputs: CopyInputs): Collision[] {
  const sources = sourcesFor(inputs);
  return inputs.existing.flatMap((own) => {
    const source = sources.get(own.metadata.name);
    return source && !isCopy(own) ? [{ source, own }] : [];
  });
}

/** Whether a limit keeps a source from a namespace that it selects. */
export function lacksCopyOverLimit(inputs: CopyInputs): boolean {
  const names = new Set(inputs.existing.map(({ metadata }) => metadata.name));
  return inputs.above
    .filter(isSource)
    .some((it) => inputs.isOverLimit(it) && !names.has(it.metadata.name) && selects(it, inputs));
}

/** Whether a mode makes copies at all. */
export function makesCopies(mode: PropagationMode | undefined): boolean {
  return mode === 'Propagate' || mode === 'AllowPropagate';
}

/** Whether a mode sends a source anywhere. */
export function isPropagated({ source }: SourceObject, mode: PropagationMode): boolean {
  return mode === 'Propagate' || (mode === 'AllowPropagate' && source.isExplicit);
}

/** The source of each name that reaches the namespace. */
function sourcesFor(inputs: CopyInputs): Map<string, SourceObject> {
  const origins = new Map(inputs.existing.map((it) => [it.metadata.name, it.copy?.origin]));
  return chooseSources(inputs.above.filter(isSource), {
    selects: (object) => selects(object, inputs),
    getsNewCopies: (object) =>
      !inputs.isHalted &&
      !object.source.selectorError &&
      !object.source.lacksSelector &&
      !inputs.isOverLimit(object),
    originOf: (name) => origins.get(name),
  });
}

/** Whether a source is for the namespace. A selector that does not parse rules no namespace out. */
export function selects(
  object: SourceObject,
  { mode, labels }: Pick<CopyInputs, 'mode' | 'labels'>,
): boolean {
  const { source } = object;
  if (!isPropagated(object, mode)) return false;
  if (!source.isExplicit) return true;
  const selection =
    selections.get(source) ??
    selectionOf({ metadata: { name: object.metadata.name, annotations: source.selectors } });
  selections.set(source, selection);
  return selection instanceof Error || selection.matches(labels);
}
