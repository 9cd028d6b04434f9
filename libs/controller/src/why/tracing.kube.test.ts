import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { Secret } from 'coppice/kube';
import { generationChanged } from 'coppice/sources';
import { until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { TerminalError } from '../index.ts';
import { admin, chore, configMap, setUp } from '../operator.fixture.ts';

test('a run has no trace until an SDK is registered, and then a span with its causes and requests', async () => {
  await using it = await setUp({ redis: true });
  const { namespace } = it;
  const object = await admin.create(chore(namespace, 'a'));
  const { logs, queues } = await it.control({
    when: generationChanged,
    async reconcile({ spec }, { client, log }) {
      log.info({ n: spec.n }, 'at work');
      await client.apply(configMap(namespace, 'made', { n: `${spec.n}` }));
      await trace.getTracer('author').startActiveSpan('own', async (span) => {
        await client.list(Secret, { namespace }).catch(() => undefined);
        span.end();
      });
      if (spec.n === 1) throw new TerminalError('enough');
    },
  });
  await until('the first run', () => logs.find(({ msg }) => msg === 'the run ended'));
  expect(logs.filter((line) => 'trace_id' in line)).toEqual([]);

  const exporter = new InMemorySpanExporter();
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  provider.register();
  it.use({ [Symbol.asyncDispose]: () => provider.shutdown() });
  await admin.patch(object, { spec: { n: 1 } });
  const named = (name) => exporter.getFinishedSpans().find((span) => span.name === name);
  const run = await until('the span', () => named(`reconcile ${namespace}.chore`));

  const { traceId, spanId } = run.spanContext();
  expect(run).toMatchObject({
    parentSpanContext: undefined,
    status: { code: SpanStatusCode.ERROR, message: 'enough' },
    attributes: {
      'coppice.key': `${namespace}/a`,
      'coppice.tenant': namespace,
      'coppice.causes': [`event update Chore ${namespace}/a`],
      'coppice.result': 'terminal',
    },
  });
  expect(named('apply configmaps')).toMatchObject({
    kind: SpanKind.CLIENT,
    parentSpanContext: { traceId, spanId },
    attributes: { 'url.path': `/api/v1/namespaces/${namespace}/configmaps/made` },
  });
  expect(named('own').parentSpanContext).toMatchObject({ traceId, spanId });
  expect(named('list secrets')).toMatchObject({
    parentSpanContext: { spanId: named('own').spanContext().spanId },
    attributes: { 'http.response.status_code': 403, 'error.type': 'ForbiddenError' },
  });
  expect(logs.find(({ n }) => n === 1)).toMatchObject({ trace_id: traceId, span_id: spanId });
  const queue = queues.queue(`${namespace}.chore`);
  await expect
    .poll(async () => (await queue.inspect(`${namespace}/a`)).runs[0].notes.traceId)
    .toBe(traceId);
});
