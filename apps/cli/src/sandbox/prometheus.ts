import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { findProgram, freePort, startProcess } from 'coppice/testing';
import { stringify } from 'yaml';
import { packageFile } from '../installation.ts';
import type { Replica } from './replica.ts';

export interface PrometheusOptions {
  replicas: readonly Replica[];
  /** For its configuration and data. */
  dir: string;
  logFile: string;
  /** The chart's own alerts by default. */
  ruleFiles?: readonly string[];
  signal?: AbortSignal;
}

/**
 * Starts a Prometheus that scrapes the replicas, under the job names that a ServiceMonitor gives, and
 * whatever the JSON files in `targetsDir` list.
 */
export async function startPrometheus(
  options: PrometheusOptions,
): Promise<AsyncDisposable & { url: string; targetsDir: string }> {
  const { replicas, dir, logFile, signal } = options;
  const jobs = Map.groupBy(replicas, ({ name }) => name);
  const targetsDir = path.join(dir, 'prometheus-targets');
  await mkdir(targetsDir, { recursive: true });
  const listed = {
    job_name: 'operators',
    honor_labels: true,
    file_sd_configs: [{ files: [path.join(targetsDir, '*.json')] }],
  };
  const config = {
    global: { scrape_interval: '2s', evaluation_interval: '2s' },
    rule_files: options.ruleFiles ?? [packageFile('deploy/chart/files/alerts.yaml')],
    scrape_configs: [
      listed,
      ...[...jobs].map(([name, members]) => ({
        job_name: name === 'example-operator' ? 'bundles' : `coppice-${name}`,
        honor_labels: true,
        static_configs: [{ targets: members.map(({ url }) => new URL(url).host) }],
      })),
    ],
  };
  const file = path.join(dir, 'prometheus.yaml');
  await writeFile(file, stringify(config));

  const address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`;
  await using stack = new AsyncDisposableStack();
  const server = stack.use(
    startProcess({
      command: await findProgram('prometheus'),
      args: [
        `--config.file=${file}`,
        `--storage.tsdb.path=${path.join(dir, 'prometheus')}`,
        '--storage.tsdb.retention.time=1d',
        `--web.listen-address=${address}`,
      ],
      logFile,
    }),
  );
  await server.until(
    'Prometheus',
    async () => (await fetch(`${url}/-/ready`, { signal: AbortSignal.timeout(10_000) })).ok,
    signal,
  );
  return Object.assign(stack.move(), { url, targetsDir });
}
