import { readFileSync } from 'node:fs';
import { packageFile } from '../../apps/cli/src/installation.ts';

/** What a minute of the shipped rules lasts in a test. */
export const minuteMs = 2000;

/** The shipped rules, with nothing changed but the length of a minute. */
export function scaledRules() {
  const seconds = minuteMs / 1000;
  return readFileSync(packageFile('deploy/chart/files/alerts.yaml'), 'utf8')
    .replace(/(\[|for: )(\d+)m/g, (_, before, minutes) => `${before}${minutes * seconds}s`)
    .replace(/(\d) \* 60\b/g, `$1 * ${seconds}`);
}

/** Gives the series of an instant query. */
export async function query(prometheusUrl, expr) {
  const url = `${prometheusUrl}/api/v1/query?${new URLSearchParams({ query: expr })}`;
  const answer = await (await fetch(url)).json();
  if (answer.status !== 'success') throw new Error(`${expr}: ${answer.error}`);
  return answer.data.result;
}
