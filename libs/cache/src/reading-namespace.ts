import { AsyncLocalStorage } from 'node:async_hooks';

interface Reading {
  readonly namespace: string | undefined;
  isActive: boolean;
}

const current = new AsyncLocalStorage<Reading>();

/**
 * Runs `work` on behalf of `namespace`. An index spans namespaces, so it cannot tell by itself
 * which of them its caller needs. Inside `work`, it throws if this one cannot be read.
 */
export async function readingFor<T>(
  namespace: string | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const reading = { namespace, isActive: true };
  try {
    return await current.run(reading, work);
  } finally {
    reading.isActive = false;
  }
}

/** The `readingFor` call that the caller is inside, if any. */
export function currentReading(): Pick<Reading, 'namespace'> | undefined {
  const reading = current.getStore();
  return reading?.isActive ? reading : undefined;
}

/** Calls `callback` outside any `readingFor`. Handlers serve every namespace, whoever woke them. */
export function outsideReading(callback: () => void): void {
  current.exit(callback);
}
