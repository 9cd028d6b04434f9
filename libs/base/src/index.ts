// Plumbing for the other libraries and the apps, which import it as `#base`. Users cannot.
export { basePath, nameSelector, versionAfter } from './api-conventions.ts';
export { ByteBudget, type Account, type Excess } from './byte-budget.ts';
export { issueCertificate } from './certificate.ts';
export { parseChartSettings } from './chart-settings.ts';
export { sleep, systemClock, untilAborted, type Clock } from './clock.ts';
export { ignoring } from './errors.ts';
export { oldSpaceBytes } from './heap.ts';
export {
  isRecord,
  parseJson,
  pointerStep,
  stringifyJson,
  throughJson,
  tryParseJson,
} from './json.ts';
export { kubeconfigText, requestToken } from './kubeconfig.ts';
export { kubernetesYaml } from './kubernetes-yaml.ts';
export { Listeners } from './listeners.ts';
export { recordParking } from './parking-event.ts';
export { readBytes } from './read-bytes.ts';
export { infoField, primariesOf } from './redis-servers.ts';
export { backoffMs, retry, type Backoff, type RetryOptions } from './retry.ts';
export { shortList } from './short-list.ts';
export { sizeOf } from './size.ts';
export { readTextFile } from './text-file.ts';
export { Waiters, type WaitLimits } from './waiters.ts';
export { Wakeup } from './wakeup.ts';
