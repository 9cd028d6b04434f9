import { conditions, defineKind, withRules, type ObjectOf } from 'coppice/kube';
import { z } from 'zod';

const group = 'db.example.com';
const fixed = { rule: 'self == oldSelf', message: 'className cannot change' };
const growing = { rule: 'self >= oldSelf', message: 'storage cannot shrink' };
const odd = { rule: 'self.replicas % 2 == 1', message: 'replicas must be odd' };

const backup = z.object({
  enabled: z.boolean().default(false),
  schedule: z.string().max(100).default('0 3 * * *'),
});
const spec = z.object({
  className: withRules(z.string().max(63).default('standard'), fixed),
  replicas: z.int().min(1).max(7).default(1),
  storageGi: withRules(z.int().min(1).default(1), growing),
  licenseSecretName: z.string().max(253).optional(),
  tls: z.boolean().default(false),
  backup: backup.prefault({}),
});
const status = z.object({
  observedGeneration: z.int().optional(),
  readyReplicas: z.int().optional(),
  leader: z.string().optional(),
  conditions,
});

const names = { group, kind: 'Database', plural: 'databases', shortNames: ['db'] };

export const Database = defineKind({
  ...names,
  version: 'v1',
  spec: withRules(spec, odd),
  status,
  scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.readyReplicas' },
  columns: [
    { name: 'Ready', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: 'Reason', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
    { name: 'Replicas', jsonPath: '.status.readyReplicas', type: 'integer' },
    { name: 'Leader', jsonPath: '.status.leader' },
  ],
});
export type Database = ObjectOf<typeof Database>;

export const DatabaseAlpha = defineKind({
  ...names,
  version: 'v1alpha1',
  deprecated: 'use db.example.com/v1',
  spec: spec.omit({ replicas: true }).extend({ size: spec.shape.replicas }),
  status,
});

export const DatabaseClass = defineKind({
  group,
  version: 'v1',
  kind: 'DatabaseClass',
  plural: 'databaseclasses',
  scope: 'Cluster',
  spec: z.object({ image: z.string(), maxReplicas: z.int().default(3) }),
});
