import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { messageOf, type KubeObject, type Unstructured } from 'coppice/kube';
import {
  copyOf,
  exclusionOf,
  hnc,
  needsSelector,
  originOf,
  selectionOf,
  selectorKeys,
  sourceBytesOf,
} from 'coppice/tenancy';
import { watcherName } from '../names.ts';
import { subjectDigestsOf } from '../own-namespaces/subjects.ts';
import type { HierarchySettings } from '../settings.ts';
import { fieldOwnersOf } from './field-owners.ts';
import { isLabelledByAnother } from './restored.ts';
import { digestOf, hasOwnRecord, isMap, saltOf, sentAnnotation } from './sent-record.ts';
import { subjectNamespacesOf } from './subjects.ts';

/**
 * All that the watcher keeps of an object of a propagated resource. Its size does not depend on the
 * object's. An object that is neither a copy nor a source has only its identity.
 */
export interface ObjectSummary extends KubeObject {
  readonly copy?: CopySummary;
  readonly source?: SourceSummary;
  /** Why it is not a source, if a selector asks for copies of it. */
  readonly exclusion?: string;
  /** The namespaces whose service accounts a RoleBinding names. Left out of copies. */
  readonly subjectNamespaces?: readonly string[];
  /** Who a RoleBinding names. Left out of copies. */
  readonly subjectDigests?: readonly number[];
}

interface CopySummary {
  readonly origin: string;
  /**
   * Equal for two copies, in any namespaces, that were sent the same and that nobody else has
   * written. Any other copy has one of its own, which changes with each write.
   */
  readonly fingerprint: string;
  /** Set on a Role with rules and a RoleBinding with subjects. */
  readonly grantsAccess?: true;
  /** Set on a ResourceQuota that Kubernetes does not enforce yet. */
  readonly isPending?: true;
  /** When it was created, if the watcher did not do that. */
  readonly restoredAt?: string;
  /** Set on such a one if only its label says that it is a copy. */
  readonly lacksRecord?: true;
}

interface SourceSummary {
  /** That of the copies that it should have. */
  readonly digest: string;
  readonly bytes: number;
  /** Its selectors, if they parse. They are left as text until a namespace needs them. */
  readonly selectors?: Readonly<Record<string, string>>;
  readonly selectorError?: string;
  readonly isExplicit: boolean;
  /** Whether a finalizer keeps it from getting new copies. */
  readonly lacksSelector: boolean;
}

export type Copy = ObjectSummary & { readonly copy: CopySummary };
export type SourceObject = ObjectSummary & { readonly source: SourceSummary };

export type SummarySettings = Pick<
  HierarchySettings,
  'noPropagationLabels' | 'unpropagatedLabels' | 'unpropagatedAnnotations'
>;

const maxFinalizersKept = 5;

export const isCopy = (object: ObjectSummary): object is Copy => object.copy !== undefined;
export const isSource = (object: ObjectSummary): object is SourceObject =>
  object.source !== undefined;

/** Summarizes a whole object. Of metadata alone, only the origin, fingerprint and selectors are right. */
export function summarize(object: Unstructured, settings: SummarySettings): ObjectSummary {
  const { apiVersion, kind } = object;
  const { name, namespace = '', uid, resourceVersion } = object.metadata;
  const { creationTimestamp, deletionTimestamp } = object.metadata;
  const finalizers = object.metadata.finalizers?.slice(0, maxFinalizersKept);
  const metadata = { name, namespace, uid, resourceVersion, deletionTimestamp, finalizers };
  const origin = originOf(object);
  if (origin !== undefined)
    return { apiVersion, kind, metadata, copy: copySummary(object, origin) };

  const reserved = kind === 'RoleBinding' ? [...new Set(subjectNamespacesOf(object))] : [];
  // A part of a string keeps the whole string in memory, and a clone of it does not.
  return structuredClone({
    ...{ apiVersion, kind },
    metadata: { ...metadata, creationTimestamp, ownerReferences: undefined },
    ...sourceSummary(object, settings),
    ...(reserved.length > 0 && { subjectNamespaces: reserved }),
    ...(kind === 'RoleBinding' && { subjectDigests: subjectDigestsOf(object) }),
  });
}

function sourceSummary(
  object: Unstructured,
  settings: SummarySettings,
): Pick<ObjectSummary, 'source' | 'exclusion'> {
  const selection = selectionOf(object);
  const isBroken = selection instanceof Error;
  if (!isBroken && selection.isNone) return {};
  const isExplicit = isBroken || selection.isExplicit;
  const exclusion = exclusionOf(object, settings);
  if (exclusion) return isExplicit && !object.metadata.deletionTimestamp ? { exclusion } : {};
  const annotations = Object.entries(object.metadata.annotations ?? {});
  const selectors = annotations
    .filter(([key]) => selectorKeys.includes(key))
    .map(([key, text]) => [key, text.trim()] as const);
  try {
    const source = {
      digest: digestOf(copyOf(object, settings), saltOf(object)),
      bytes: sourceBytesOf(object, settings),
      ...(isBroken
        ? { selectorError: selection.message }
        : { selectors: Object.fromEntries(selectors) }),
      isExplicit,
      lacksSelector: !isExplicit && needsSelector(object),
    };
    return { source };
  } catch (error) {
    // The API server stores objects that are nested deeper than our stack.
    return { exclusion: `it cannot be read: ${messageOf(error)}` };
  }
}

function copySummary(object: Unstructured, origin: string): CopySummary {
  const { uid, resourceVersion, creationTimestamp, labels, annotations } = object.metadata;
  const { ours, others } = fieldOwnersOf(object, (manager) => manager === watcherName);
  const hasRecord = annotations?.[sentAnnotation] !== undefined;
  const isRestored = isLabelledByAnother(object, hnc.labels.inheritedFrom);
  const isOursAlone = ours.length > 0 && others.length === 0 && hasRecord && !isRestored;
  const state = isOursAlone ? [labels, annotations, ours] : [uid, resourceVersion];
  const fingerprint = hash('sha1', JSON.stringify(state), 'base64url');
  return {
    ...{ origin, fingerprint },
    ...(grantsAccess(object) && { grantsAccess: true }),
    ...(isPendingQuota(object) && { isPending: true }),
    ...(isRestored && { restoredAt: creationTimestamp }),
    ...(isRestored && !hasOwnRecord(object) && { lacksRecord: true }),
  };
}

function grantsAccess({ apiVersion, subjects, rules }: Unstructured): boolean {
  const grants = subjects ?? rules;
  return (
    apiVersion === 'rbac.authorization.k8s.io/v1' && Array.isArray(grants) && grants.length > 0
  );
}

/** Admission goes by a quota's status, which a controller fills in a moment after each write. */
function isPendingQuota({ apiVersion, kind, spec, status }: Unstructured): boolean {
  const hard = (part: unknown) => (isMap(part) ? part.hard : undefined) ?? {};
  const isQuota = apiVersion === 'v1' && kind === 'ResourceQuota';
  return isQuota && !isDeepStrictEqual(hard(spec), hard(status));
}
