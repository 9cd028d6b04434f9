export { HealthCheck, fieldPathSteps } from './health-check.ts';
export type { Observation } from './observation.ts';
export { Observers, type ObservationListener } from './observers.ts';
export type { ObserversOptions, ProbeContext } from './options.ts';
export { durationMs, type ObserveSettings } from './settings.ts';
