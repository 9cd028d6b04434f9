import { InvalidArgumentError } from 'commander';
import parseDuration from 'parse-duration';

const longestMs = 3650 * 24 * 3_600_000;

/** Parses `--ttl` into milliseconds. Something is deleted when it ends, so no part of it is guessed. */
export function parseTtl(text: string): number {
  const ms = /^(?:\d+(?:\.\d+)?[smhdw])+$/.test(text) ? parseDuration(text) : null;
  if (ms && ms <= longestMs) return ms;
  throw new InvalidArgumentError('Give a duration such as 90m, 48h or 30d, of at most 3650d.');
}
