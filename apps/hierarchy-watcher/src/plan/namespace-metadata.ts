import { Namespace } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import type { Forest } from './forest.ts';
import { inheritedAlong, isManaged, type MetadataField } from './managed.ts';

export type NamespaceMetadata = Record<MetadataField, Record<string, string>>;

/** A merge patch of one version of a Namespace. A null removes the key. */
export interface MetadataPatch {
  metadata: { resourceVersion?: string } & Record<MetadataField, Record<string, string | null>>;
}

const { depthSuffix, included } = hnc.labels;

/** All the labels and annotations that a member should have, other people's among them. */
export function planMetadata(forest: Forest, name: string): NamespaceMetadata {
  const { line } = forest.ancestryOf(name);
  const namespace = forest.records.namespace(name);
  const others = (field: MetadataField) => {
    const fromAdmission = namespace ? keysFromAdmission(namespace, field) : [];
    return Object.fromEntries(
      Object.entries(namespace?.metadata[field] ?? {}).filter(
        ([key]) =>
          !(field === 'labels' && key.endsWith(depthSuffix)) &&
          (!isManaged(forest.settings, field, key) || fromAdmission.includes(key)),
      ),
    );
  };
  return {
    labels: {
      ...others('labels'),
      ...inheritedAlong(forest, line, 'labels'),
      ...labelsAbove(forest, line),
      ...Object.fromEntries(line.map((it, depth) => [it + depthSuffix, String(depth)])),
      [included]: 'true',
    },
    annotations: { ...others('annotations'), ...inheritedAlong(forest, line, 'annotations') },
  };
}

/**
 * The keys that a mutating webhook set, which are those that no field manager owns. They stay even if
 * they are managed, unless an anchor or a hierarchy gives them a value.
 */
export function keysFromAdmission({ metadata }: Namespace, field: MetadataField): string[] {
  const owners = metadata.managedFields ?? [];
  const isOwned = (key: string) =>
    owners.some(({ fieldsV1 }) => fieldsV1?.['f:metadata']?.[`f:${field}`]?.[`f:${key}`]);
  return owners.length > 0 ? Object.keys(metadata[field] ?? {}).filter((key) => !isOwned(key)) : [];
}

/**
 * The tree labels that the top of a line inherits from above the line. Those of a top that is managed
 * elsewhere are trusted. An orphan keeps its old ones: they say whose it is, and may be all that
 * makes it a member.
 */
function labelsAbove(forest: Forest, line: readonly string[]): Record<string, string> {
  const top = line.at(-1) ?? '';
  const isTrueTop = forest.settings.isRootOrAdopted(top) && forest.parentOf(top) === undefined;
  if (isTrueTop && !forest.managerOf(top)) return {};
  return Object.fromEntries(
    Object.entries(forest.records.namespace(top)?.metadata.labels ?? {})
      .filter(([key, depth]) => key.endsWith(depthSuffix) && /^\d+$/.test(depth))
      .map(([key, depth]) => [key, String(Number(depth) + line.length - 1)]),
  );
}

/** The merge patch that gives `namespace` the wanted metadata, or `undefined` if it has it. */
export function metadataPatch(
  { metadata }: Namespace,
  wanted: NamespaceMetadata,
): MetadataPatch | undefined {
  const changes = (field: MetadataField) =>
    Object.keys({ ...metadata[field], ...wanted[field] })
      .filter((key) => metadata[field]?.[key] !== wanted[field][key])
      .map((key): [string, string | null] => [key, wanted[field][key] ?? null]);
  const [labels, annotations] = [changes('labels'), changes('annotations')];
  if (labels.length + annotations.length === 0) return undefined;
  return {
    metadata: {
      resourceVersion: metadata.resourceVersion,
      labels: Object.fromEntries(labels),
      annotations: Object.fromEntries(annotations),
    },
  };
}

/** What admission undid of a patch, as a patch of the Namespace that was stored, if anything. */
export function undonePart(sent: MetadataPatch, stored: Namespace): MetadataPatch | undefined {
  const wanted = (field: MetadataField) =>
    Object.fromEntries(
      Object.entries({ ...stored.metadata[field], ...sent.metadata[field] }).filter(
        (entry): entry is [string, string] => entry[1] !== null,
      ),
    );
  return metadataPatch(stored, { labels: wanted('labels'), annotations: wanted('annotations') });
}

/** A subnamespace as it is created: complete, so that it is never seen without its labels. */
export function planSubnamespace(forest: Forest, name: string, parent: string): Namespace {
  const annotations = { [hnc.annotations.subnamespaceOf]: parent };
  const { apiVersion, kind } = Namespace;
  const namespace = { apiVersion, kind, metadata: { name, annotations } };
  const wanted = planMetadata(forest.with([[name, { namespace }]]), name);
  return { ...namespace, metadata: { name, ...wanted } };
}
