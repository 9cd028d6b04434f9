import { rbacOf, type Access } from 'coppice/controller';
import { Job, PersistentVolumeClaim } from 'coppice/kube';
import { Backup } from './backup-kind.ts';
import { webhooks } from './webhook-admission.ts';

const access: Access = {
  name: 'backups',
  controls: [Backup],
  owns: [Job, 'volumesnapshots.snapshot.storage.k8s.io'],
  reads: [PersistentVolumeClaim],
  cluster: { reads: ['storageclasses.storage.k8s.io'] },
  webhooks,
};

const items = rbacOf(access, {
  mode: 'MultiNamespace',
  namespace: 'backups-system',
  targets: ['team-a', 'team-b'],
});

console.log(JSON.stringify({ apiVersion: 'v1', kind: 'List', items })); // for kubectl apply -f -
