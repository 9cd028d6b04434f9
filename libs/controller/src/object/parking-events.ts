import { recordParking } from '#base';
import type { Cache } from 'coppice/cache';
import type { Runtime } from '../operator/runtime.ts';

/** Tells a tenant, by an Event in its namespace, that the cache has parked a kind there. */
export function recordParkings(cache: Cache, events: Runtime['events']): Disposable {
  return cache.onParked((parking) => {
    const size = `${(parking.limitBytes / 2 ** 20).toFixed(1)} MiB`;
    const why =
      parking.limit === 'tenant'
        ? `this tenant's objects take more than its ${size} of the operator's cache`
        : `the operator's cache of ${size} is full, and this tenant has the most in it`;
    recordParking(events, parking, why);
  });
}
