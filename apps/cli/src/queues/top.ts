import { messageOf } from 'coppice/kube';
import { qualifiedName, type QueueAdmin, type TenantUsage } from 'coppice/workqueue';
import pMap from 'p-map';
import { age, asText, duration, table } from '../output.ts';

/** A tenant's part of one queue, over the last `windowMs`. */
export interface TenantRow extends TenantUsage {
  queue: string;
  namespace?: string;
  windowMs: number;
}

/** Each order's figures, the most significant first. */
const orders = {
  waiting: ['waiting', 'waitMs', 'runMs'],
  'run-time': ['runMs', 'waiting', 'errors'],
  errors: ['errors', 'waiting', 'runMs'],
} as const;

export interface TopOptions {
  /** By default, all of them. */
  queue?: string;
  sortBy: keyof typeof orders;
  limit: number;
}

/** The tenants that use the most. Of all queues, one that cannot be read is reported and left out. */
export async function topTenants(admin: QueueAdmin, options: TopOptions): Promise<TenantRow[]> {
  const { queue, sortBy, limit } = options;
  const rank = (rows: TenantRow[]) =>
    rows
      .sort(
        (a, b) =>
          orders[sortBy].map((figure) => b[figure] - a[figure]).find((it) => it !== 0) ??
          a.tenant.localeCompare(b.tenant),
      )
      .slice(0, limit);
  const ids = queue === undefined ? await admin.list() : [await admin.status(queue)];
  const rows = await pMap(
    ids,
    async ({ name, namespace }) => {
      try {
        const { windowMs, tenants } = await admin.tenants({ name, namespace });
        return rank(tenants.map((usage) => ({ ...usage, queue: name, namespace, windowMs })));
      } catch (error) {
        if (queue !== undefined) throw error;
        console.error(
          asText(`left out ${qualifiedName({ name, namespace })}: ${messageOf(error)}`),
        );
        return [];
      }
    },
    { concurrency: 8 },
  );
  return rank(rows.flat());
}

export function tenantTable(rows: TenantRow[]): string {
  if (!rows[0]) return 'No tenant has had a key waiting or running in the last 5m.';
  const headings = ['TENANT', 'QUEUE', 'NAMESPACE', 'WAITING', 'OLDEST', 'RUNNING'];
  const figures = table(
    [...headings, 'RUNS', 'ERRORS', 'MEAN WAIT', 'RUN TIME'],
    rows.map((row) => [
      ...[row.tenant || '-', row.queue, row.namespace ?? '-'],
      ...[row.waiting, row.waiting > 0 ? age(row.oldestWaitingMs) : '-', row.running],
      ...[row.runs, row.errors, row.runs > 0 ? duration(row.waitMs / row.runs) : '-'],
      duration(row.runMs),
    ]),
  );
  return `${figures}\n\nThe last four columns cover the last ${age(rows[0].windowMs)}.`;
}
