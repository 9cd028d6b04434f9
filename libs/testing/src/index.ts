export type { Account, ControlPlaneAccess, KubeconfigForOptions } from './control-plane/access.ts';
export type { AuditEvent } from './control-plane/audit.ts';
export { startSecondApiServer, type SecondApiServer } from './control-plane/second-server.ts';
export { shareControlPlane, sharedControlPlane } from './control-plane/shared.ts';
export { snapshotEtcd, type EtcdSnapshot } from './control-plane/snapshot.ts';
export {
  startControlPlane,
  type ControlPlane,
  type ControlPlaneOptions,
} from './control-plane/start.ts';
export { startFaultProxy, type FaultProxy, type FaultProxyOptions } from './fault-proxy.ts';
export { freePort } from './port.ts';
export {
  startProcess,
  type ProcessExit,
  type ProcessOptions,
  type RunningProcess,
} from './process.ts';
export { cacheDir, findProgram } from './programs/index.js';
export { run, type RunOptions } from './run.ts';
export { tempDir, type TempDir } from './temp-dir.ts';
export { until, type UntilOptions } from './until.ts';
export { startValkey, type Valkey, type ValkeyOptions } from './valkey.ts';
