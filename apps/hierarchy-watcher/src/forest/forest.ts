import { hnc, labelledAncestorsOf, type SubnamespaceAnchor, type TreeNode } from 'coppice/tenancy';
import type { Settings } from '../settings/settings.ts';
import { overlay, type Records, type Sighting } from './records.ts';

/** Why a line of ancestors ends short of a proper top. */
export interface Halt {
  /** The namespace whose parent is at fault. */
  readonly at: string;
  readonly reason: 'InCycle' | 'ParentMissing' | 'IllegalParent';
  readonly message: string;
}

/** Where a namespace stands. */
export interface Place {
  /** The namespace, its parent, and so on up to the top or the halt. */
  readonly line: readonly string[];
  readonly halt?: Halt;
}

/** Reads the trees out of the records. It keeps no state, and copes with any records at all. */
export class Forest {
  readonly records: Records;
  readonly settings: Settings;

  constructor(records: Records, settings: Settings) {
    this.records = records;
    this.settings = settings;
  }

  /** This forest, with newer word of some namespaces. */
  with(sightings: Iterable<[string, Sighting]>): Forest {
    return new Forest(overlay(this.records, new Map(sightings)), this.settings);
  }

  /** Whether a namespace exists and takes part. The chart's fence applies the same rule. */
  isMember(name: string): boolean {
    const namespace = this.records.namespace(name);
    const { isExcluded, isSeed } = this.settings;
    if (!namespace || isExcluded(name)) return false;
    return isSeed(name) || labelledAncestorsOf(namespace).some(isSeed);
  }

  isTerminating(name: string): boolean {
    return this.records.namespace(name)?.metadata.deletionTimestamp !== undefined;
  }

  /** The parent of a subnamespace, or `undefined` for a full namespace. */
  ownerOf(name: string): string | undefined {
    return nonEmpty(this.#annotation(name, hnc.annotations.subnamespaceOf));
  }

  /** The anchor of a subnamespace. */
  anchorOf(name: string): SubnamespaceAnchor | undefined {
    const owner = this.ownerOf(name);
    return this.records.anchorsNamed(name).find(({ metadata }) => metadata.namespace === owner);
  }

  /** The other system that manages a top, and whose tree labels are trusted there. */
  managerOf(name: string): string | undefined {
    const manager = nonEmpty(this.#annotation(name, hnc.annotations.managedBy));
    const eligible = this.settings.isSeed(name) && this.parentOf(name) === undefined;
    return eligible && manager !== hnc.group ? manager : undefined;
  }

  /** The parent that a namespace names, whether or not there is such a one. */
  parentOf(name: string): string | undefined {
    const namespace = this.records.namespace(name);
    const hierarchy = this.records.hierarchy(name);
    // Hierarchies are swept away with their namespace or their CRD; the labels outlast them.
    const swept = !hierarchy && (this.isTerminating(name) || this.records.hierarchiesAreGoing());
    const labelled = namespace && swept ? labelledAncestorsOf(namespace)[0] : undefined;
    return this.ownerOf(name) ?? nonEmpty(hierarchy?.spec?.parent) ?? labelled;
  }

  /** The members whose parent is `name`, sorted. */
  childrenOf(name: string): string[] {
    return [...new Set(this.records.claimants(name))]
      .filter((child) => this.parentOf(child) === name && this.isMember(child))
      .sort();
  }

  /** `name` and all below it, parents before their children. */
  subtreeOf(name: string): string[] {
    const found = new Set([name]);
    for (const parent of found) for (const child of this.childrenOf(parent)) found.add(child);
    return [...found];
  }

  placeOf(name: string): Place {
    const line = [name];
    for (let at = name; ;) {
      const parent = this.parentOf(at);
      if (parent !== undefined && line.includes(parent)) {
        const cycle = [...line.splice(line.indexOf(parent)), parent];
        const message = `the parents form a cycle, ${cycle.join(' -> ')}; change one of them`;
        return { line: [...line, parent], halt: { at: parent, reason: 'InCycle', message } };
      }
      const halt = this.#haltAt(at, parent);
      if (halt) return { line, halt };
      if (parent === undefined) return { line };
      line.push(parent);
      at = parent;
    }
  }

  /** The child of a root that `name` is, or is below. Any other top is one tenant with its tree. */
  tenantOf(name: string): string {
    const { line } = this.placeOf(name);
    const top = line.at(-1) ?? name;
    return this.settings.roots.includes(top) ? (line.at(-2) ?? top) : top;
  }

  /** Whether `name` or an ancestor has `allowCascadingDeletion`. */
  allowsCascade(name: string): boolean {
    return this.placeOf(name).line.some(
      (it) => this.records.hierarchy(it)?.spec?.allowCascadingDeletion,
    );
  }

  /** A member as the tree feed shows it. */
  nodeOf(name: string): TreeNode | undefined {
    if (!this.isMember(name)) return undefined;
    const { uid, labels } = this.records.namespace(name)?.metadata ?? {};
    const terminating = this.isTerminating(name) || undefined;
    return { name, uid, parent: this.parentOf(name), terminating, labels };
  }

  #haltAt(at: string, parent: string | undefined): Halt | undefined {
    if (parent === undefined) {
      if (this.settings.isSeed(at)) return undefined;
      const message = `"${at}" has no parent and is neither a root nor adopted; give it a parent`;
      return { at, reason: 'IllegalParent', message };
    }
    if (this.isMember(parent)) return undefined;
    const quoted = JSON.stringify(parent);
    if (this.settings.isExcluded(parent) || this.records.namespace(parent)) {
      const message = `the parent ${quoted} is outside the trees; choose another parent`;
      return { at, reason: 'IllegalParent', message };
    }
    const message = `the parent ${quoted} does not exist; create it, or choose another parent`;
    return { at, reason: 'ParentMissing', message };
  }

  #annotation(name: string, key: string): string | undefined {
    return this.records.namespace(name)?.metadata.annotations?.[key];
  }
}

function nonEmpty(text: string | undefined): string | undefined {
  return text === '' ? undefined : text;
}
