import {
  ancestorsOf,
  hnc,
  labelledAncestorsOf,
  lineageOf,
  takesPart,
  tenancyOf,
  subtreeOf,
  type SubnamespaceAnchor,
  type TreeLinks,
  type TreeNode,
} from 'coppice/tenancy';
import type { HierarchySettings } from '../settings.ts';
import { overlay, type Records, type NamespaceRecords } from './records.ts';

/** Why a namespace's ancestors do not lead to a root or an adopted top. Propagation halts there. */
export interface BrokenLink {
  /** The namespace whose parent is at fault. */
  readonly at: string;
  readonly reason: 'InCycle' | 'ParentMissing' | 'IllegalParent';
  readonly message: string;
}

/** A namespace's ancestors, and the broken link that ends them, if one does. */
export interface Ancestry {
  /** The namespace, its parent, and so on up to the top or the broken link. */
  readonly line: readonly string[];
  readonly brokenLink?: BrokenLink;
}

/** Every walk up a tree asks for these at each step, and a Namespace object never changes. */
const labelledAncestors = new WeakMap<object, readonly string[]>();

/**
 * Reads the links of the trees out of the records by HNC's rules, for the tree model of
 * `coppice/tenancy`. It keeps no state, and accepts any records at all.
 */
export class Forest implements TreeLinks {
  readonly records: Records;
  readonly settings: HierarchySettings;

  constructor(records: Records, settings: HierarchySettings) {
    this.records = records;
    this.settings = settings;
  }

  /** This forest, with newer records for some namespaces. */
  with(overrides: Iterable<[string, NamespaceRecords]>): Forest {
    return new Forest(overlay(this.records, new Map(overrides)), this.settings);
  }

  /** Whether a namespace exists and takes part. */
  has(name: string): boolean {
    const namespace = this.records.namespace(name);
    if (!namespace) return false;
    const ancestors = labelledAncestors.get(namespace) ?? labelledAncestorsOf(namespace);
    labelledAncestors.set(namespace, ancestors);
    return takesPart(name, ancestors, this.settings);
  }

  isTerminating(name: string): boolean {
    return this.records.namespace(name)?.metadata.deletionTimestamp !== undefined;
  }

  /** Whether a namespace is terminating, or its anchor has been deleted. */
  isBeingDeleted(name: string): boolean {
    return (
      this.isTerminating(name) || this.anchorOf(name)?.metadata.deletionTimestamp !== undefined
    );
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
    const eligible = this.settings.isRootOrAdopted(name) && this.parentOf(name) === undefined;
    return eligible && manager !== hnc.group ? manager : undefined;
  }

  /** The parent that a namespace names, whether or not there is such a one. */
  parentOf(name: string): string | undefined {
    const namespace = this.records.namespace(name);
    const hierarchy = this.records.hierarchy(name);
    // The labels outlast a hierarchy that goes with its namespace or its CRD, and are restored before it.
    const isAbsent =
      !hierarchy &&
      (this.isTerminating(name) ||
        this.records.isHierarchyCrdDeleted() ||
        this.records.isAwaitingHierarchy(name));
    const labelled = namespace && isAbsent ? labelledAncestorsOf(namespace)[0] : undefined;
    return this.ownerOf(name) ?? nonEmpty(hierarchy?.spec?.parent) ?? labelled;
  }

  /** The members whose parent is `name`, sorted. */
  childrenOf(name: string): string[] {
    return [...new Set(this.records.possibleChildren(name))]
      .filter((child) => this.parentOf(child) === name && this.has(child))
      .sort();
  }

  isRoot(name: string): boolean {
    return this.settings.roots.includes(name);
  }

  formerAncestorsOf(name: string): string[] {
    const namespace = this.records.namespace(name);
    return namespace ? labelledAncestorsOf(namespace) : [];
  }

  /** `name`, even if it is no member, and all below it, parents before their children. */
  subtreeOf(name: string): string[] {
    return [...new Set([name, ...subtreeOf(this, this.childrenOf(name))])];
  }

  ancestryOf(name: string): Ancestry {
    const line = [name, ...ancestorsOf(this, name)];
    const brokenLink = this.#brokenLinkAt(line.at(-1) ?? name);
    return brokenLink ? { line, brokenLink } : { line };
  }

  /** The ancestors of `name` and then, if they end at an orphan, those that the orphan had. */
  lineageOf(name: string): string[] {
    return lineageOf(this, name);
  }

  tenantOf(name: string): string {
    return tenancyOf(this, name).tenant;
  }

  /** The tenant that a child of `parent` joins. A root's child is a new one. */
  tenantBelow(parent: string): string | undefined {
    return this.isRoot(parent) ? undefined : this.tenantOf(parent);
  }

  /** The children that are not terminating. */
  livingChildrenOf(name: string): string[] {
    return this.childrenOf(name).filter((child) => !this.isTerminating(child));
  }

  /** Whether `name` or an ancestor has `allowCascadingDeletion`. */
  allowsCascade(name: string): boolean {
    return this.ancestryOf(name).line.some(
      (it) => this.records.hierarchy(it)?.spec?.allowCascadingDeletion,
    );
  }

  /** A member as the tree feed shows it. */
  nodeOf(name: string): TreeNode | undefined {
    if (!this.has(name)) return undefined;
    const { uid, labels } = this.records.namespace(name)?.metadata ?? {};
    const terminating = this.isTerminating(name) || undefined;
    return {
      name,
      uid,
      parent: this.parentOf(name),
      terminating,
      labels,
      ...tenancyOf(this, name),
    };
  }

  #brokenLinkAt(at: string): BrokenLink | undefined {
    const parent = this.parentOf(at);
    if (parent === undefined) {
      if (this.settings.isRootOrAdopted(at)) return undefined;
      const message = `"${at}" has no parent and is neither a root nor adopted; give it a parent`;
      return { at, reason: 'IllegalParent', message };
    }
    if (this.has(parent)) {
      const cycle = new Set([at]);
      for (const it of cycle) cycle.add(this.parentOf(it) ?? at);
      const message = `the parents form a cycle, ${[...cycle, at].join(' -> ')}; change one of them`;
      return { at, reason: 'InCycle', message };
    }
    const quoted = JSON.stringify(parent);
    if (this.settings.isExcluded(parent) || this.records.namespace(parent)) {
      const advice =
        this.ownerOf(at) === undefined
          ? 'choose another parent'
          : `remove the annotation ${hnc.annotations.subnamespaceOf} from "${at}" and choose another parent`;
      const message = `the parent ${quoted} is outside the trees; ${advice}, or have it brought into them`;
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
