// Each copy records what the watcher last sent. Admission may store something else, so only this
// record, and never a comparison with the source, tells whether the source has changed since.
import { hash } from 'node:crypto';
import { tryParseJson } from '#base';
import { stringifyJson, type KubeObject, type Unstructured } from 'coppice/kube';
import { z } from 'zod';

/** HNC ignores the keys under its own domain, so it would not take this one for drift. */
export const sentAnnotation = 'coppice.hnc.x-k8s.io/sent';

/** The hash of a value, or for a map, those of its fields. */
export type FieldHashes = string | { readonly [key: string]: FieldHashes | undefined };

export interface SentRecord {
  /** The copy's kind and name, since an operator may put a copy's annotations on what it makes. */
  readonly of?: string;
  /** Of all that was sent. */
  readonly digest: string;
  readonly fields: Exclude<FieldHashes, string>;
}

/** A copy as it is to be sent, but for its namespace, with the record of it. */
export interface WantedCopy {
  readonly object: Unstructured;
  readonly record: SentRecord;
}

/** A map that is nested deeper, or whose hashes are longer, gets one hash, so a record stays small. */
const maxDepth = 6;
const maxLength = 1024;

const fieldHashes: z.ZodType<FieldHashes> = z.lazy(() =>
  z.union([z.string(), z.record(z.string(), fieldHashes)]),
);
const schema = z.object({
  of: z.string().optional(),
  digest: z.string(),
  fields: z.record(z.string(), fieldHashes),
});

/** Whether a value is a JSON object. */
export function isMap(value: unknown): value is Record<string, unknown> {
  const isObject = typeof value === 'object' && value !== null;
  return isObject && Object.getPrototypeOf(value) === Object.prototype;
}

/** What a record covers: the body, the labels and the annotations. */
export function contentOf(object: Unstructured): Record<string, unknown> {
  const { apiVersion, kind, metadata, status, ...body } = object;
  const { labels = {}, annotations = {} } = metadata;
  return { ...body, metadata: { labels, annotations } };
}

/**
 * Copies of a Secret are hashed with its uid, which they do not show. Someone who sees only their
 * metadata then cannot test guesses at the data.
 */
export function saltOf({ kind, metadata }: KubeObject): string {
  return kind === 'Secret' ? (metadata.uid ?? '') : '';
}

/** The digest of a copy that is to be sent. */
export function digestOf(copy: Unstructured, salt: string): string {
  return hashOf([copy.kind, copy.metadata.name, contentOf(copy)], salt).slice(0, 22);
}

/** Adds its record to a copy that is to be sent. */
export function withRecord(copy: Unstructured, salt: string): WantedCopy {
  const { metadata, ...body } = contentOf(copy);
  const { labels = {}, annotations = {} } = copy.metadata;
  const bodyHashes = hashesOf(body, salt, 0);
  const fields = {
    ...(typeof bodyHashes === 'string' ? {} : bodyHashes),
    metadata: { labels: hashesOf(labels, '', 2), annotations: hashesOf(annotations, '', 2) },
  };
  const record = { of: identityOf(copy), digest: digestOf(copy, salt), fields };
  const recorded = { ...annotations, [sentAnnotation]: JSON.stringify(record) };
  return { object: { ...copy, metadata: { ...copy.metadata, annotations: recorded } }, record };
}

/** The record on a stored copy. One that HNC made has none. */
export function recordOn({ metadata }: KubeObject): SentRecord | undefined {
  return tryParseJson(schema, metadata.annotations?.[sentAnnotation]);
}

/** Whether an object has a record that was written for it, and not for another. */
export function hasOwnRecord(object: KubeObject): boolean {
  const record = recordOn(object);
  return record !== undefined && (record.of ?? identityOf(object)) === identityOf(object);
}

function identityOf({ kind, metadata }: KubeObject): string {
  return `${kind}/${metadata.name}`;
}

function hashesOf(value: unknown, salt: string, depth: number): FieldHashes {
  const entries = isMap(value) && depth < maxDepth ? Object.entries(value) : undefined;
  if (entries && entries.length < maxLength / 8) {
    const hashes = entries.map(([key, field]) => [key, hashesOf(field, salt, depth + 1)] as const);
    const map = Object.fromEntries(hashes);
    if (depth === 0 || JSON.stringify(map).length <= maxLength) return map;
  }
  return hashOf(value, salt).slice(0, 8);
}

function hashOf(value: unknown, salt: string): string {
  return hash('sha256', salt + stringifyJson(value), 'base64url');
}
