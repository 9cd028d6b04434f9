import {
  AlreadyExistsError,
  NotFoundError,
  RoleBinding,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { grantMarks } from 'coppice/tenancy';
import { planBindings, type BindingStep } from '../plan/bindings.ts';

/** Makes the writes, in order. */
export async function writeBindings(client: KubeClient, steps: readonly BindingStep[]) {
  for (const { do: verb, binding } of steps) await verbs[verb](client, binding);
}

const verbs: Record<
  BindingStep['do'],
  (client: KubeClient, binding: RoleBinding) => Promise<unknown>
> = {
  async create(client, binding) {
    try {
      await client.create(binding);
    } catch (error) {
      if (!(error instanceof AlreadyExistsError)) throw error;
      // The name is reserved, so this is the controller's own binding without its label.
      const steps = planBindings(
        [binding],
        [await client.get(RoleBinding, binding.metadata)],
        false,
      );
      for (const step of steps) {
        await (step.do === 'create'
          ? client.create(binding)
          : verbs[step.do](client, step.binding));
      }
    }
  },

  update: (client, binding) =>
    client.patch(binding, { metadata: binding.metadata, subjects: binding.subjects }),

  /** The finalizer goes first, because deleting an access binding takes away the right to do more. */
  async remove(client, binding) {
    try {
      await setFinalizer(client, binding, false);
      if (!binding.metadata.deletionTimestamp) await client.delete(binding);
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
    }
  },
};

/** Adds or removes the controller's finalizer, if the object has not changed since it was read. */
export async function setFinalizer<T extends KubeObject>(
  client: KubeClient,
  object: T,
  wanted: boolean,
): Promise<T> {
  const { resourceVersion, finalizers: old = [] } = object.metadata;
  if (old.includes(grantMarks.finalizer) === wanted) return object;
  const finalizers = wanted
    ? [...old, grantMarks.finalizer]
    : old.filter((name) => name !== grantMarks.finalizer);
  return client.patch(object, { metadata: { resourceVersion, finalizers } });
}
