import { Denial, Operator, Webhooks } from 'coppice/controller';
import { envScope } from 'coppice/sources';
import { Backup } from './backup-kind.ts';

export const webhooks = new Webhooks({
  certificates: {
    secret: 'backups-tls',
    service: 'backups',
    inject: { validating: ['backups'], mutating: ['backups'], crds: ['backups.example.com'] },
  },
});

webhooks.validate(Backup, (request) => {
  if (request.operation !== 'UPDATE') return;
  const { object, oldObject, warn } = request;
  if (object.spec.keep < oldObject.spec.keep / 2) throw new Denial('lower "keep" by half at most');
  if (object.spec.keep > 100) warn('that many copies may exceed your quota');
});

webhooks.mutate(Backup, ({ object: { metadata }, userInfo }) => {
  metadata.annotations = { ...metadata.annotations, 'example.com/changed-by': userInfo.username };
});

export const operator = new Operator({ name: 'backups', scope: envScope(), webhooks });
