import { isDeepStrictEqual } from 'node:util';
import { pointerStep } from '#base';
import {
  ConflictError,
  NotFoundError,
  throughJson,
  withCondition,
  type Condition,
  type ConditionUpdate,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';

type StatusFields = Record<string, unknown> & { conditions?: Condition[] };
type WithStatus = KubeObject & { status?: StatusFields | null };

const pointer = (field: string) => `/status${pointerStep(field)}`;

/** The changes to status that one reconcile asks for, written together. Others' fields stay. */
export class StatusChanges {
  readonly #fields: StatusFields = {};
  /** By type. `undefined` removes the condition. */
  readonly #conditions = new Map<string, ConditionUpdate | undefined>();

  set(fields: object): void {
    Object.assign(this.#fields, fields);
  }

  setCondition(type: string, condition: ConditionUpdate | undefined): void {
    this.#conditions.set(type, condition);
  }

  hasCondition(type: string): boolean {
    return this.#conditions.has(type);
  }

  get empty(): boolean {
    return this.#conditions.size === 0 && Object.keys(this.#fields).length === 0;
  }

  /** The JSON patch that makes the changes to `status`. It is empty if they change nothing. */
  #patchFor(status: StatusFields | null | undefined): object[] {
    const wanted = { ...this.#fields };
    for (const [type, update] of this.#conditions) {
      const conditions = wanted.conditions ?? status?.conditions;
      wanted.conditions = update
        ? withCondition(conditions, update)
        : conditions?.filter((it) => it.type !== type);
    }
    const json = throughJson(wanted) as StatusFields;
    if (!status)
      return Object.keys(json).length > 0 ? [{ op: 'add', path: '/status', value: json }] : [];
    return Object.keys(wanted)
      .filter((field) => !isDeepStrictEqual(json[field], status[field]))
      .map((field) =>
        field in json
          ? { op: 'add', path: pointer(field), value: json[field] }
          : { op: 'remove', path: pointer(field) },
      );
  }

  /**
   * Writes the changes to `object`, and never to a successor of the same name. They are compared
   * with `known`, or if that is missing with what the server has.
   */
  async write(
    client: KubeClient,
    object: KubeObject,
    known: WithStatus | undefined,
  ): Promise<void> {
    const subresource = (await client.discovery.resolve(object)).hasStatus ? 'status' : undefined;
    const reread = () => client.with({}).find<WithStatus>(object, object.metadata);
    let current = known ?? (await reread());
    for (let attempt = 1; current && current.metadata.uid === object.metadata.uid; attempt++) {
      const changes = this.#patchFor(current.status);
      if (changes.length === 0) return;
      const precondition = {
        op: 'replace',
        path: '/metadata/resourceVersion',
        value: current.metadata.resourceVersion,
      };
      try {
        await client.patch(current, [precondition, ...changes], { type: 'json', subresource });
        return;
      } catch (error) {
        if (error instanceof NotFoundError) return;
        if (!(error instanceof ConflictError) || attempt === 5) throw error;
      }
      current = await reread();
    }
  }
}
