import { run, sharedControlPlane } from 'coppice/testing';
import { test } from 'vitest';

const plane = await sharedControlPlane();

/** Starts an operator in a process of its own, and gives what it printed and what it exports. */
async function observe(telemetry, level) {
  const program = `
    import { Operator } from 'coppice/controller';
    import { createLogger, createTelemetry, Metrics } from 'coppice/telemetry';
    const telemetry = ${telemetry};
    telemetry?.metrics?.counter({ name: 'own_total', help: 'Own.' }).inc({});
    await using running = await new Operator({ name: 'told', scope: [], telemetry }).start();
    (telemetry?.log ?? running.telemetry.log).debug('own line');
    const metrics = await running.telemetry.metrics.text();
    running.telemetry.log.error({ metrics: metrics.match(/(?<=^# TYPE )\\S+/gm) }, 'metrics');`;
  const args = ['--conditions=coppice-source', '--input-type=module', '--eval', program];
  const env = { KUBECONFIG: plane.kubeconfig, METRICS_ADDRESS: 'off', LOG_LEVEL: level };
  const output = await run(process.execPath, args, { env });
  const lines = output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  return {
    lines: lines.map(({ name, level, msg }) => `${name} ${level} ${msg}`).sort(),
    metrics: lines.find(({ msg }) => msg === 'metrics').metrics.sort(),
  };
}

test.concurrent.for([
  { given: 'createTelemetry()', level: 'debug' },
  { given: 'createTelemetry()', level: 'error' },
  { given: '{ metrics: new Metrics(), log: createLogger() }', level: 'debug' },
  { given: '{ ...createTelemetry(), log: createTelemetry().log.child({ a: 1 }) }', level: 'debug' },
])('$given gives the default telemetry at $level, and the new metric', async (row, { expect }) => {
  const [standard, own] = await Promise.all(
    ['undefined', row.given].map((it) => observe(it, row.level)),
  );
  expect(standard.metrics).toContain('process_resident_memory_bytes');
  expect(standard.lines.includes('told debug own line')).toBe(row.level === 'debug');
  expect(own).toEqual({ ...standard, metrics: [...standard.metrics, 'own_total'].sort() });
});
