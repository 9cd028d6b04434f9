import {
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Span,
} from '@opentelemetry/api';
import { ApiError, messageOf, type ApiRequest } from 'coppice/kube';
import type { Cause, Run } from 'coppice/workqueue';
import type { RunEnd } from './run-reporter.ts';

/** It does nothing until the program registers an OpenTelemetry SDK, which it may do later. */
const tracer = trace.getTracer('coppice');

/** The span of one run. Each is the root of its trace, since a run can have many causes. */
export class RunSpan {
  readonly span: Span;

  constructor(controller: string, run: Run) {
    const attributes = {
      'coppice.controller': controller,
      'coppice.key': run.key,
      'coppice.tenant': run.tenant,
    };
    this.span = tracer.startSpan(`reconcile ${controller}`, { attributes }, ROOT_CONTEXT);
    if (!this.span.isRecording()) return;
    this.span.setAttributes({
      'coppice.causes': run.causes.map(describeCause),
      'coppice.waited_ms': run.waitedMs,
      'coppice.failures': run.failures,
    });
  }

  /** Under the names that OpenTelemetry gives them in JSON logs. There are none with no SDK. */
  get logFields(): { trace_id: string; span_id: string } | undefined {
    const ids = this.span.spanContext();
    return isSpanContextValid(ids) ? { trace_id: ids.traceId, span_id: ids.spanId } : undefined;
  }

  /** Set only if the trace is sampled, and so can be looked up. */
  get traceId(): string | undefined {
    return this.span.isRecording() ? this.span.spanContext().traceId : undefined;
  }

  /** Makes this the parent of the spans that `work` starts. */
  within<T>(work: () => T): T {
    if (!isSpanContextValid(this.span.spanContext())) return work();
    return context.with(trace.setSpan(ROOT_CONTEXT, this.span), work);
  }

  end(end: RunEnd): void {
    const { span } = this;
    if (span.isRecording()) {
      span.setAttribute('coppice.result', end.result);
      if (end.result === 'skipped') span.setAttribute('coppice.reason', end.reason);
      if ('error' in end) markFailed(span, end.error);
    }
    span.end();
  }
}

/** Gives a request a span under the active one, or else under `run`'s, while that is being recorded. */
export function traceRequest(request: ApiRequest, answer: Promise<unknown>, run?: RunSpan): void {
  const parent = trace.getActiveSpan() ?? run?.span;
  if (!parent?.isRecording()) return;
  const { verb, method, path, resource, namespace, name, subresource } = request;
  const target = [resource?.resource, subresource].filter(Boolean).join('/');
  const attributes = {
    'http.request.method': method,
    'url.path': path,
    'k8s.namespace.name': namespace,
    'coppice.object': name,
  };
  const span = tracer.startSpan(
    target ? `${verb} ${target}` : method,
    { kind: SpanKind.CLIENT, attributes },
    trace.setSpan(context.active(), parent),
  );
  answer.then(
    () => span.end(),
    (error: unknown) => {
      if (error instanceof ApiError) span.setAttribute('http.response.status_code', error.status);
      markFailed(span, error);
      span.end();
    },
  );
}

/** Such as `event delete ConfigMap team-a/settings`. */
export function describeCause({ type, verb, kind, namespace, name }: Cause): string {
  return [type, verb, kind, [namespace, name].filter(Boolean).join('/')].filter(Boolean).join(' ');
}

function markFailed(span: Span, error: unknown): void {
  const isError = error instanceof Error;
  span.setAttribute('error.type', isError ? error.name : '_OTHER');
  span.setStatus({ code: SpanStatusCode.ERROR, message: isError ? messageOf(error) : undefined });
}
