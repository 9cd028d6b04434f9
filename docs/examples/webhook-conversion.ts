import { crdOf, defineKind } from 'coppice/kube';
import { Backup, spec, status } from './backup-kind.ts';
import { webhooks } from './webhook-admission.ts';

const BackupV1 = defineKind({
  ...Backup.definition,
  version: 'v1',
  spec: spec.omit({ keep: true }).extend({ copies: spec.shape.keep }),
  status,
});

webhooks.convert(Backup, BackupV1, {
  toHub: ({ spec: { copies, ...rest }, status }) => ({ spec: { ...rest, keep: copies }, status }),
  fromHub: ({ spec: { keep, ...rest }, status }) => ({ spec: { ...rest, copies: keep }, status }),
});

export const crd = crdOf([Backup, BackupV1], {
  conversion: { service: { namespace: 'backups-system', name: 'backups' } },
});
