import { isDeepStrictEqual } from 'node:util';
import type { Unstructured } from 'coppice/kube';
import { copyOf } from 'coppice/tenancy';
import { watcherName } from '../names.ts';
import { fieldOwnersOf, ownersAt, ownsAllOf, ownsByKey, type FieldOwners } from './field-owners.ts';
import { contentOf, isMap, recordOn, sentAnnotation } from './sent-record.ts';
import type { FieldHashes, WantedCopy } from './sent-record.ts';

/** One field of a copy: as stored, as wanted, as hashed then and now, and who owns it. */
interface Field {
  readonly stored: unknown;
  readonly wanted: unknown;
  readonly sentHashes: FieldHashes | undefined;
  readonly wantedHashes: FieldHashes | undefined;
  readonly owners: FieldOwners;
}

/**
 * The update that makes a stored copy follow its source, or `undefined` if it needs none.
 *
 * A field that the source has not changed since it was sent keeps whatever admission made of it, and
 * so does a field that admission added. A field that another writer has changed, removed or added
 * is put back, except that controllers may add labels and annotations. With no record, every field
 * that has an owner counts as sent.
 */
export function updateOf(stored: Unstructured, wanted: WantedCopy): Unstructured | undefined {
  const sent = recordOn(stored);
  const owners = fieldOwnersOf(stored, (manager) => !sent || manager === watcherName);
  const whole: Field = {
    stored: contentOf(stored),
    wanted: contentOf(wanted.object),
    sentHashes: sent?.fields,
    wantedHashes: wanted.record.fields,
    owners,
  };
  const { metadata, ...body } = mergeKeys(whole);
  const [labels, annotations] = ['labels', 'annotations'].map((key) => {
    const field = fieldAt(fieldAt(whole, 'metadata'), key);
    const merged = typeof field.sentHashes === 'string' ? merge(field) : mergeKeys(field, 'keep');
    return merged as Record<string, string>;
  });
  const { managedFields, ...storedMetadata } = stored.metadata;
  const record = { [sentAnnotation]: JSON.stringify(wanted.record) };
  const update = {
    ...{ apiVersion: stored.apiVersion, kind: stored.kind, ...body },
    metadata: { ...storedMetadata, labels, annotations: { ...annotations, ...record } },
    ...('status' in stored && { status: stored.status }),
  };
  const isRecordCurrent = !sent || sent.digest === wanted.record.digest;
  return isRecordCurrent && isSame(update, stored) ? undefined : update;
}

/** Whether the API server would refuse to turn `stored` into `wanted` in place. */
export function needsReplacing(stored: Unstructured, wanted: Unstructured): boolean {
  const fixed: Record<string, string[]> = {
    'rbac.authorization.k8s.io/v1/RoleBinding': ['roleRef'],
    'v1/Secret': stored.immutable ? ['type', 'immutable', 'data'] : ['type'],
    'v1/ConfigMap': stored.immutable ? ['immutable', 'data', 'binaryData'] : [],
  };
  if (stored.apiVersion === 'v1' && stored.kind === 'ResourceQuota') {
    const scopes = ({ spec }: Unstructured) => (isMap(spec) ? spec.scopes : undefined);
    return !isDeepStrictEqual(scopes(stored), scopes(wanted));
  }
  const fields = fixed[`${stored.apiVersion}/${stored.kind}`] ?? [];
  return fields.some((field) => !isDeepStrictEqual(stored[field], wanted[field]));
}

/** Whether an update of a RoleBinding takes access from anybody. */
export function isNarrowing(stored: Unstructured, update: Unstructured): boolean {
  const subjectsOf = ({ subjects }: Unstructured) =>
    new Set(Array.isArray(subjects) ? subjects.map((it) => JSON.stringify(it)) : []);
  return !subjectsOf(stored).isSubsetOf(subjectsOf(update));
}

function merge(field: Field): unknown {
  const { stored, wanted, sentHashes, wantedHashes, owners } = field;
  const isKnownByKey = sentHashes === undefined ? ownsByKey(owners) : isMap(sentHashes);
  const isAtomic = owners.ours.length + owners.others.length > 0 && !isMapOwnedByKey(owners);
  if (isMap(stored) && isMap(wanted) && isKnownByKey && !isAtomic) return mergeKeys(field);
  const isUnchanged = sentHashes !== undefined && isDeepStrictEqual(sentHashes, wantedHashes);
  return isUnchanged && ownsAllOf(owners, wanted) ? stored : wanted;
}

function isMapOwnedByKey({ ours, others }: FieldOwners): boolean {
  return ownsByKey({ ours: [...ours, ...others], others: [] });
}

/** `added` says what becomes of the keys that other writers have added. */
function mergeKeys(map: Field, added: 'keep' | 'remove' = 'remove'): Record<string, unknown> {
  const keys = Object.keys({ ...(map.wanted as object), ...(map.stored as object) });
  const entries = keys.map((key) => {
    const field = fieldAt(map, key);
    if (field.wanted !== undefined) return [key, merge(field)] as const;
    const { ours, others } = field.owners;
    const wasSent = map.sentHashes === undefined ? ours.length > 0 : field.sentHashes !== undefined;
    const isRemoved = wasSent || (others.length > 0 && added === 'remove');
    return [key, isRemoved ? undefined : field.stored] as const;
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function fieldAt({ stored, wanted, sentHashes, wantedHashes, owners }: Field, key: string): Field {
  const at = (map: unknown) => (isMap(map) && Object.hasOwn(map, key) ? map[key] : undefined);
  const hashesAt = (map: FieldHashes | undefined) =>
    typeof map === 'object' && Object.hasOwn(map, key) ? map[key] : undefined;
  return {
    ...{ stored: at(stored), wanted: at(wanted), owners: ownersAt(owners, key) },
    ...{ sentHashes: hashesAt(sentHashes), wantedHashes: hashesAt(wantedHashes) },
  };
}

/** The annotations that no copy is given, such as the record and kubectl's, make no difference. */
function isSame(a: Unstructured, b: Unstructured): boolean {
  const [left, right] = [a, b].map((object) => {
    const { metadata, ...body } = contentOf(object);
    const copy = copyOf(object, { unpropagatedLabels: [], unpropagatedAnnotations: [] });
    return [body, object.metadata.labels, copy.metadata.annotations];
  });
  return isDeepStrictEqual(left, right);
}
