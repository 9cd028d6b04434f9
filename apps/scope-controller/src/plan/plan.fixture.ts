import { grantMarks, OperatorScope } from 'coppice/tenancy';
import { parseSettings } from '../settings.ts';
import type { Placement } from './placement.ts';

const bundles = { group: 'example.coppice.dev', resource: 'bundles' };

export const settingsMap = (change = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'coppice-scope' },
  data: {
    'settings.json': JSON.stringify({
      roots: ['root'],
      operatorNamespaces: ['ops'],
      namespaces: ['shared'],
      clusterRoles: ['a', 'b'],
      resources: [bundles],
      redisSecret: 'coppice-redis',
      ...change,
    }),
  },
});

export const settings = parseSettings(settingsMap());
export const deleted = { deletionTimestamp: '2026-01-01T00:00:00Z' };

export function scopeOf(spec = {}, metadata = {}, status?): OperatorScope {
  return OperatorScope.parse({
    apiVersion: OperatorScope.apiVersion,
    kind: OperatorScope.kind,
    metadata: {
      namespace: 'ops',
      name: 'op',
      generation: 1,
      finalizers: [grantMarks.finalizer],
      ...metadata,
    },
    spec: {
      serviceAccountName: 'op',
      clusterRoles: ['a'],
      subtrees: ['team'],
      resources: [bundles],
      ...spec,
    },
    status,
  });
}

/** Sorted names, each as long as a namespace's can be. */
export const longNames = (length) =>
  Array.from({ length }, (_, index) => String(index).padStart(63, '0'));

export const missing = (clusterRole) => ({
  reason: 'ClusterRoleNotFound',
  message: `there is no ${clusterRole}`,
  clusterRole,
});

export const placementOf = (change: Partial<Placement> = {}): Placement => ({
  name: 'child',
  subtrees: ['child', 'team', 'root'],
  tenant: 'team',
  listed: false,
  labels: {},
  terminating: false,
  ...change,
});
