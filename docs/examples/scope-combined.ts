import { Operator } from 'coppice/controller';
import { configMapScope, filterScope, unionScope } from 'coppice/sources';

const scope = filterScope(
  unionScope(['shared-config'], configMapScope('backups-scope')),
  (namespace) => !namespace.endsWith('-scratch'),
);

export const operator = new Operator({ name: 'backups', scope });
