import { connectAsAdmin, type ControlPlaneAccess, type ControlPlaneEndpoint } from './access.ts';
import { startControlPlane } from './start.ts';

const variable = 'COPPICE_SHARED_CONTROL_PLANE';
let access: Promise<ControlPlaneAccess> | undefined;

/**
 * Starts the control plane that `sharedControlPlane` finds, here and in every process started from
 * now on. Call it in a test runner's global set-up; the function that it gives is the tear-down. It
 * rejects as `startControlPlane` does.
 */
export async function shareControlPlane(): Promise<() => Promise<void>> {
  const plane = await startControlPlane();
  process.env[variable] = JSON.stringify(plane.endpoint);
  return async () => plane[Symbol.asyncDispose]();
}

/**
 * The test run's one control plane. Other files use it too, so keep to namespaces of your own.
 * Rejects unless `shareControlPlane` was called in this process or one that started it.
 */
export async function sharedControlPlane(): Promise<ControlPlaneAccess> {
  const endpoint = process.env[variable];
  if (!endpoint) {
    throw new Error('no control plane is shared: call shareControlPlane() in the global set-up');
  }
  return (access ??= connectAsAdmin(JSON.parse(endpoint) as ControlPlaneEndpoint));
}
