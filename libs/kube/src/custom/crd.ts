import { throughJson } from '#base';
import type { CustomResourceDefinition } from '../builtin.ts';
import type { Column, CustomKind } from './define.ts';

/** Where the API server reaches a conversion webhook. A Service's path is `/convert` by default. */
export type ConversionWebhook = { caBundle?: string } & (
  { service: { namespace: string; name: string; port?: number; path?: string } } | { url: string }
);

export interface CrdOptions {
  /**
   * Needed with several versions. With `'None'` the API server changes only `apiVersion`, which
   * is right only if the versions have the same fields.
   */
  conversion?: ConversionWebhook | 'None';
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

const age: Column = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

/**
 * The CRD of a kind, or of several versions of one. The first is the version that is stored. Throws
 * a `TypeError` if the versions are of different kinds, repeat, or have no `conversion`, and for a
 * webhook URL or a group that the API server would refuse.
 */
export function crdOf(
  kinds: CustomKind | readonly [CustomKind, ...CustomKind[]],
  { conversion, labels, annotations }: CrdOptions = {},
): CustomResourceDefinition {
  const versions = 'apiVersion' in kinds ? ([kinds] as const) : kinds;
  const {
    group,
    kind,
    plural,
    scope = 'Namespaced',
    shortNames,
    categories,
  } = versions[0].definition;
  const name = `${plural}.${group}`;
  const problem =
    versionsProblem(versions, conversion) ??
    urlProblem(conversion) ??
    groupProblem(group, annotations);
  if (problem) throw new TypeError(`cannot make the CRD ${name}: ${problem}`);
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name, labels, annotations },
    spec: {
      group,
      scope,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames,
        categories,
      },
      versions: versions.map((version, index) => versionOf(version, index === 0)),
      conversion: conversion && conversionOf(conversion),
    },
  };
  // The round trip through JSON drops undefined fields, and shared objects that YAML would alias.
  return throughJson(crd) as CustomResourceDefinition;
}

function versionsProblem(versions: readonly CustomKind[], conversion: CrdOptions['conversion']) {
  const identities = new Set(
    versions.map(({ kind, plural, group, definition }) =>
      [kind, `${plural}.${group}`, definition.scope ?? 'Namespaced'].join(' '),
    ),
  );
  if (identities.size > 1) return `these are not one kind: ${[...identities].join(', ')}`;
  if (new Set(versions.map(({ version }) => version)).size < versions.length) {
    return 'a version is given twice';
  }
  if (versions.length > 1 && !conversion) {
    return `it has several versions, so set "conversion" to a webhook, or to "None"`;
  }
  return undefined;
}

function urlProblem(conversion: CrdOptions['conversion']) {
  if (typeof conversion !== 'object' || !('url' in conversion)) return undefined;
  const url = URL.parse(conversion.url);
  if (url?.protocol === 'https:' && !(url.username || url.search || url.hash)) return undefined;
  return "the conversion webhook's URL must be https, with no user, query or fragment";
}

function groupProblem(group: string, annotations: CrdOptions['annotations']) {
  const approval = 'api-approved.kubernetes.io';
  if (!/(^|\.)(k8s|kubernetes)\.io$/.test(group) || annotations?.[approval]) return undefined;
  return `its group is reserved for Kubernetes, so it needs the annotation ${approval}`;
}

function versionOf({ definition, openApiSchema }: CustomKind, storage: boolean) {
  const { version, status, scale, columns, selectableFields, deprecated } = definition;
  const shown =
    columns && (columns.some(({ name }) => name === age.name) ? columns : [...columns, age]);
  return {
    name: version,
    served: true,
    storage,
    ...(deprecated && { deprecated: true, deprecationWarning: deprecated }),
    subresources: status && { status: {}, scale },
    additionalPrinterColumns: shown?.map((column) => ({
      ...column,
      type: column.type ?? 'string',
    })),
    selectableFields: selectableFields?.map((jsonPath) => ({ jsonPath })),
    schema: { openAPIV3Schema: openApiSchema },
  };
}

function conversionOf(conversion: ConversionWebhook | 'None') {
  if (conversion === 'None') return { strategy: 'None' };
  const clientConfig =
    'service' in conversion
      ? { ...conversion, service: { path: '/convert', ...conversion.service } }
      : conversion;
  return { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } };
}
