import type { ControlPlane, Valkey } from 'coppice/testing';
import type { AppName } from '../installation.ts';
import type { Values } from './release.ts';

export interface SandboxOptions {
  /** Where the logs are kept. By default they go when the sandbox does. */
  dir?: string;
  /** Processes of each app: 1 by default. */
  replicas?: number;
  /** Gives an app the heap that it has in a pod with this memory limit: 1,024 by default. */
  memoryLimitsMiB?: Partial<Record<AppName, number>>;
  /** Which apps start: all by default. The example's manifests are applied only if it is named. */
  apps?: readonly AppName[];
  /** Merged over the sandbox's own, whose one root is `tenants`. Namespaces named here are created. */
  values?: Values;
  /** More arguments for `helm upgrade --install`. */
  helmArgs?: readonly string[];
  /** More environment for every app. */
  env?: Record<string, string>;
  /** Off by default. */
  prometheus?: boolean | { ruleFiles: readonly string[] };
  /** Keeps the API server's audit log. True by default. */
  audit?: boolean;
  apiServerArgs?: readonly string[];
  /** Runs on the empty cluster. */
  beforeInstall?: (plane: ControlPlane) => Promise<unknown>;
  /** Called after each step of the start. */
  onStep?: (done: string) => void;
  /** Called when an app has died and been started again. */
  onRestart?: (name: AppName) => void;
  /** Aborts the start. */
  signal?: AbortSignal;
}

interface SandboxProcess {
  name: AppName;
  pid: number;
  /** Serves /metrics, /healthz and /readyz. A replica keeps it across restarts. */
  url: string;
  /** Where it serves its webhooks, if it has any. */
  webhookPort: number;
}

/** Disposing of it stops every process that it started. */
export interface Sandbox extends AsyncDisposable {
  readonly plane: ControlPlane;
  /** Its `url` is `redisUrl`. */
  readonly valkey: Valkey;
  /** Has admin rights. */
  readonly redisUrl: string;
  readonly redisUrls: {
    /** What the platform's apps connect with. */
    platform: string;
    /** For the first of `scope.operatorNamespaces` at the start: by default the example's. */
    operator: string;
  };
  readonly prometheusUrl?: string;
  /** A directory for JSON files that list more targets, in Prometheus' `file_sd` format. */
  readonly prometheusTargets?: string;
  /** The apps' processes as they are now. */
  readonly processes: SandboxProcess[];
  /** Ends every replica of an app, with SIGTERM by default, and leaves it stopped. */
  stopApp(name: AppName, signal?: NodeJS.Signals): Promise<void>;
  /** Starts an app that is not running. Unless `wait` is false, resolves once it is ready. */
  startApp(name: AppName, options?: { wait?: boolean }): Promise<void>;
  /** Runs `helm upgrade` with `values` merged over the current ones. It restarts nothing. */
  upgrade(values: Values): Promise<void>;
  /** All that an app's replicas have logged, one replica after another. */
  logs(name: AppName): string;
}
