import { setTimeout } from 'node:timers/promises';
import type { ScopeSource } from 'coppice/sources';
import { z } from 'zod';

const Projects = z.array(z.object({ namespace: z.string(), team: z.string() }));

export const inventoryScope: ScopeSource = async function* ({ signal, telemetry }) {
  while (!signal.aborted) {
    try {
      const response = await fetch('http://inventory.example/projects', { signal });
      const projects = Projects.parse(await response.json());
      yield new Map(projects.map(({ namespace, team }) => [namespace, team]));
    } catch (err) {
      // Yield nothing: an empty list would take every namespace out of scope.
      telemetry.log.warn({ err }, 'cannot read the inventory');
    }
    await setTimeout(30_000, undefined, { signal });
  }
};
