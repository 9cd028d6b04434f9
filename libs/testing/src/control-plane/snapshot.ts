import { rm } from 'node:fs/promises';
import path from 'node:path';
import { loopback } from '../port.ts';
import { findProgram } from '../programs/index.js';
import { run } from '../run.ts';
import { tempDir } from '../temp-dir.ts';
import type { ControlPlane } from './start.ts';

/** All of a cluster's data at one moment. Disposing of it deletes its file. */
export interface EtcdSnapshot extends AsyncDisposable {
  /**
   * Kills the control plane, puts the data back with `etcdctl snapshot restore`, and starts it on the
   * same ports. Resource versions go back with it. Resolves once the API server is ready.
   */
  restore(): Promise<void>;
}

/** Saves a snapshot of a control plane's etcd. Rejects with etcdctl's message if that fails. */
export async function snapshotEtcd(plane: ControlPlane): Promise<EtcdSnapshot> {
  const { files, ports } = plane.layout;
  const etcdctl = await findProgram('etcdctl');
  await using onFailure = new AsyncDisposableStack();
  const file = path.join(onFailure.use(await tempDir()).path, 'snapshot.db');
  await run(etcdctl, [`--endpoints=http://${loopback}:${ports.etcd}`, 'snapshot', 'save', file]);

  const peer = `http://${loopback}:${ports.peer}`;
  const owned = onFailure.move();
  return {
    restore: () =>
      plane.restartAll(async () => {
        await rm(files.etcd, { recursive: true });
        await run(etcdctl, [
          ...['snapshot', 'restore', file, `--data-dir=${files.etcd}`],
          ...[`--initial-cluster=default=${peer}`, `--initial-advertise-peer-urls=${peer}`],
        ]);
      }),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
