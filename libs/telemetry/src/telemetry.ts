import { systemClock, type Clock } from '#base';
import { createLoggerWith, type Logger } from './log.ts';
import { Metrics } from './metrics.ts';

/** What every part of Coppice is given to report with and to tell the time. */
export interface Telemetry {
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly clock: Clock;
}

/**
 * Fills in what is missing: a log of warnings on standard error, a new registry, real time. An
 * operator that is given the result makes it its own: the log then follows LOG_LEVEL on standard
 * output, and the registry gains the process's metrics.
 */
export function createTelemetry(parts: Partial<Telemetry> = {}): Telemetry {
  return {
    log: parts.log ?? createLoggerWith({}, { level: 'warn', destination: process.stderr }),
    metrics: parts.metrics ?? new Metrics(),
    clock: parts.clock ?? systemClock,
  };
}
