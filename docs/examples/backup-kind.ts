import { conditions, crdOf, defineKind, withRules, type ObjectOf } from 'coppice/kube';
import { z } from 'zod';

export const spec = z.object({
  claim: withRules(z.string().max(253), { rule: 'self == oldSelf', message: 'cannot change' }),
  every: z.enum(['hour', 'day', 'week']).default('day'),
  keep: z.int().min(1).default(7).describe('How many copies to keep.'),
});

export const status = z.object({ lastCopy: z.iso.datetime().optional(), conditions });

export const Backup = defineKind({
  group: 'example.com',
  version: 'v2',
  kind: 'Backup',
  plural: 'backups',
  spec,
  status,
  columns: [{ name: 'Every', jsonPath: '.spec.every' }],
});
export type Backup = ObjectOf<typeof Backup>;

export const crd = crdOf(Backup);
