import { systemClock, type Clock } from '#base';
import { createLogger, type Logger } from './log.ts';
import { Metrics } from './metrics.ts';

/** What every part of Coppice is given to report with and to tell the time. */
export interface Telemetry {
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly clock: Clock;
}

/** Fills in what is missing: a log of warnings on standard error, a new registry, real time. */
export function createTelemetry(parts: Partial<Telemetry> = {}): Telemetry {
  return {
    log: parts.log ?? createLogger({ level: 'warn', destination: process.stderr }),
    metrics: parts.metrics ?? new Metrics(),
    clock: parts.clock ?? systemClock,
  };
}
