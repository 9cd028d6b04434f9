import type { Source } from 'coppice/sources';
import type { WatcherState } from '../../state/watcher-state.ts';

/** The totals follow the charges this much later, so that a burst costs few writes. */
const batchMs = 500;

/** Queues each namespace whose ResourceQuotas may have to change. */
export function namespacesUnderBudgets({ trees, budgeting }: WatcherState): Source {
  const { limits, quotas } = budgeting;
  return ({ enqueue }) => {
    const stack = new DisposableStack();
    stack.use(
      limits.changes.add((holder, moving) => {
        const former = moving ? [] : quotas.usagesFor(holder).map(({ namespace }) => namespace);
        const present = limits.namespacesUnder(moving ?? holder, trees.forest);
        for (const name of new Set([...present, ...former])) enqueue({ name });
      }),
    );
    stack.use(
      quotas.changes.add(({ namespace: name, what }) => {
        if (what !== 'usage')
          enqueue({ name }, { priority: what === 'listed' ? 'low' : undefined });
      }),
    );
    return stack;
  };
}

/** Queues each holder whose ledger may have to change. */
export function affectedLedgers({ trees, budgeting }: WatcherState): Source {
  const { ledgers, limits, quotas } = budgeting;
  return ({ enqueue }) => {
    const soon = (name: string) => enqueue({ name }, { afterMs: batchMs });
    const stack = new DisposableStack();
    stack.use(limits.changes.add((name) => enqueue({ name })));
    stack.use(limits.statusChanges.add(soon));
    stack.use(ledgers.changes.add(soon));
    stack.use(
      quotas.changes.add(({ holders, what }) => {
        // Admission may be waiting for a new quota to be in force.
        for (const name of holders) enqueue({ name }, { afterMs: what === 'usage' ? batchMs : 20 });
      }),
    );
    stack.use(
      trees.changes.add(({ name }) => {
        if (ledgers.get(name) ?? limits.budgetsIn(name).length > 0) soon(name);
      }),
    );
    stack.use(
      trees.resets.add(() => {
        for (const name of limits.holders()) soon(name);
      }),
    );
    return stack;
  };
}
