import { untilAborted } from '#base';
import { allNamespaces } from 'coppice/cache';
import { Operator } from 'coppice/controller';
import { shareAccount } from './sidecar/account.ts';
import { parseSettings } from './sidecar/settings.ts';
import { startGateway, type Gateway } from './start.ts';

const { scope, onLeave, port, directories, env } = parseSettings(process.env);
let gateway: Gateway | undefined;

// The gateway follows its scope itself, so the operator's cache stays empty.
const operator = new Operator({ name: 'coppice-gateway', scope: allNamespaces, env });
operator.readyWhen(() => (gateway ? undefined : `waiting for the OperatorScope "${scope}"`));
operator.task(async ({ client, namespace, telemetry, signal }) => {
  using identity = await shareAccount(directories, telemetry);
  const options = { client, namespace, onLeave, port, identity, telemetry, signal };
  await using running = await startGateway({
    ...options,
    scope: { operatorScope: scope },
    stateDir: directories.state,
  });
  gateway = running;
  telemetry.log.info({ url: running.url, scope, onLeave }, 'serving');
  await Promise.race([running.stopped, untilAborted(signal)]);
});
await operator.run();
