import type { ManagedEntry } from 'coppice/tenancy';
import type { Forest } from './forest.ts';
import type { HierarchySettings } from '../settings.ts';

export type MetadataField = 'labels' | 'annotations';
export type ManagedSpec = Partial<Record<MetadataField, ManagedEntry[]>>;

const namePart = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const validKey = new RegExp(`^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?${namePart}$`);
const validLabelValue = new RegExp(`^(?:${namePart})?$`);

/** Whether the watcher, and nobody else, sets this key on the namespaces of the trees. */
export function isManaged(settings: HierarchySettings, field: MetadataField, key: string): boolean {
  return field === 'labels' ? settings.isManagedLabel(key) : settings.isManagedAnnotation(key);
}

/** Why an entry cannot be put on a namespace, if it cannot. */
export function managedEntryError(
  settings: HierarchySettings,
  field: MetadataField,
  { key, value }: ManagedEntry,
): string | undefined {
  const entry = `${JSON.stringify(key)} in spec.${field}`;
  if (!validKey.test(key)) return `${entry} is not a valid key`;
  if (!isManaged(settings, field, key)) {
    const setting = field === 'labels' ? 'managedLabels' : 'managedAnnotations';
    return `${entry} is not allowed; remove it, or have it added to hierarchy.${setting}`;
  }
  if (field === 'labels' && !validLabelValue.test(value)) {
    return `${entry} has the value ${JSON.stringify(value)}, which a label cannot have`;
  }
  return undefined;
}

/** What a namespace asks for: a subnamespace in its anchor, any other in its hierarchy. */
export function declaredBy(forest: Forest, name: string): ManagedSpec {
  const { labels, annotations } =
    (forest.anchorOf(name) ?? forest.records.hierarchy(name))?.spec ?? {};
  return { labels, annotations };
}

/** Whether a label sets Pod Security admission, which only someone with cluster-wide rights may do. */
export function isPodSecurityKey(key: string): boolean {
  return key.startsWith('pod-security.kubernetes.io/');
}

/**
 * The managed entries that the first namespace of `line` gets. The highest ancestor wins. A namespace
 * that has lost its parent keeps the ones that it has, and hands them down. A restored one keeps them
 * until all that could declare them has been restored too.
 */
export function inheritedAlong(
  forest: Forest,
  line: readonly string[],
  field: MetadataField,
): Record<string, string> {
  const { settings, records } = forest;
  const managedOn = (name: string) =>
    Object.entries(records.namespace(name)?.metadata[field] ?? {}).filter(([key]) =>
      isManaged(settings, field, key),
    );
  const [first = ''] = line;
  const isUndeclared = (name: string) => !records.hierarchy(name) && !forest.anchorOf(name);
  const kept = records.isBeingRestored(first) && line.some(isUndeclared) ? managedOn(first) : [];
  const entries = line.flatMap((name) => {
    const declared = (declaredBy(forest, name)[field] ?? [])
      .filter((entry) => !managedEntryError(settings, field, entry))
      .map(({ key, value }): [string, string] => [key, value]);
    const parent = forest.parentOf(name);
    const hasLostParent =
      parent !== undefined && (name === line.at(-1) || forest.isTerminating(parent));
    const external = hasLostParent || forest.managerOf(name) ? managedOn(name) : [];
    return [...declared, ...external];
  });
  return Object.fromEntries([...kept, ...entries]);
}
