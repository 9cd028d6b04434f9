// A replica that dies in every reconcile.
import { Operator } from 'coppice/controller';

const [namespace, apiVersion] = process.argv.slice(2);
await new Operator({ name: namespace, scope: [namespace] })
  .controller(
    { apiVersion, kind: 'Chore' },
    { reconcile: () => void process.kill(process.pid, 'SIGKILL') },
  )
  .run();
