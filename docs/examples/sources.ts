import { Secret } from 'coppice/kube';
import { channel, watches } from 'coppice/sources';
import { Greeting, operator } from './operator.ts';

/** Anything in this process can call `await receipts.send({ namespace, name })`. */
export const receipts = channel();

const credentials = watches(
  Secret,
  ({ metadata: { namespace, labels } }) =>
    labels?.greeting ? [{ namespace, name: labels.greeting }] : [],
  { labelSelector: 'greeting', metadataOnly: true },
);

operator.controller(Greeting, {
  name: 'delivery',
  sources: [credentials, receipts.source],
  async reconcile(greeting, { signal, event }) {
    const url = `https://mail.example/${greeting.metadata.uid ?? ''}`;
    const response = await fetch(url, { method: 'PUT', body: greeting.spec.to, signal });
    if (!response.ok) throw new Error(`the mail service answered ${response.status}`);
    event({ reason: 'Sent', message: 'The greeting was sent' });
    return { requeueAfterMs: 3_600_000 };
  },
  finalizer: {
    name: 'example.com/delivery',
    async finalize({ metadata: { uid = '' } }, { signal }) {
      const { ok, status } = await fetch(`https://mail.example/${uid}`, {
        method: 'DELETE',
        signal,
      });
      if (!ok && status !== 404) throw new Error(`the mail service answered ${status}`);
    },
  },
});
