import { prettifyError, ZodError, type ZodType } from 'zod';

/** Reads the values that the chart has put in a ConfigMap. Throws an error that names the faulty one. */
export function parseChartSettings<T>(
  schema: ZodType<T>,
  { metadata, data }: { metadata: { name: string }; data?: Record<string, string> },
): T {
  try {
    return schema.parse(JSON.parse(data?.['settings.json'] ?? '{}'));
  } catch (cause) {
    const why = cause instanceof ZodError ? prettifyError(cause) : (cause as Error).message;
    throw new Error(`invalid settings.json in the ConfigMap "${metadata.name}": ${why}`, { cause });
  }
}
