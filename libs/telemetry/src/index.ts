export { parseAddress, type Address } from './address.ts';
export { backoffMs, sleep, systemClock, type Clock } from './clock.ts';
export { createLogger, type Logger, type LoggerOptions, type LogMethod } from './log.ts';
export {
  Metrics,
  type Counter,
  type GaugeReader,
  type Histogram,
  type Labels,
  type MetricSpec,
} from './metrics.ts';
export { serveProbes, type Check, type ProbeOptions, type ProbeServer } from './probes.ts';
export { createTelemetry, type Telemetry } from './telemetry.ts';
