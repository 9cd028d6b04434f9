import { pino } from 'pino';

/** Writes one line. Put users' text in `fields`, and an error in the field `err`. */
export interface LogMethod {
  (message: string): void;
  (fields: object, message: string): void;
}

/** A structured logger. A pino logger is one. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  /** A logger that adds `fields` to each line. */
  child(fields: object): Logger;
}

export interface LoggerOptions {
  name?: string;
  /** `debug`, `info` (the default), `warn`, `error` or `silent`. */
  level?: string;
  /** Standard output by default. */
  destination?: { write(line: string): void };
}

const levels = ['debug', 'info', 'warn', 'error', 'silent'];

/** A logger that writes one JSON object a line, so no logged text can pass for another line. */
export function createLogger({ name, level = 'info', destination }: LoggerOptions = {}): Logger {
  const chosen = level.trim().toLowerCase();
  if (!levels.includes(chosen)) {
    throw new Error(`unknown log level ${JSON.stringify(level)}; use one of ${levels.join(', ')}`);
  }
  return pino(
    {
      name,
      level: chosen,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination,
  );
}
