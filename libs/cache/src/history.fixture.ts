import { keyOf } from 'coppice/kube';

/** Rebuilds the objects from a handler's events alone, and notes each event that does not fit. */
export class History {
  objects = new Map();
  faults = [];
  deleted = new Set();

  static versionsOf(objects) {
    return Object.fromEntries(
      [...objects].map(({ metadata }) => [
        keyOf(metadata),
        `${metadata.uid}@${metadata.resourceVersion}`,
      ]),
    );
  }

  versions() {
    return History.versionsOf(this.objects.values());
  }

  apply({ type, object, old }) {
    const { uid, resourceVersion } = object.metadata;
    const key = keyOf(object.metadata);
    const held = this.objects.get(key);
    const fault = (what) => this.faults.push(`${type} ${key}@${resourceVersion}: ${what}`);
    if (type === 'add' && held) fault('it was there already');
    if (type === 'add' && this.deleted.has(uid)) fault('it was deleted before');
    if (type !== 'add' && held?.metadata.uid !== uid) fault('it was not there');
    if (type === 'update' && held !== old) fault('`old` is not the last one given');
    if (type === 'update' && Number(resourceVersion) <= Number(old.metadata.resourceVersion))
      fault('it went back');
    if (type === 'delete') this.deleted.add(uid);
    if (type === 'add' || type === 'update') this.objects.set(key, object);
    else this.objects.delete(key);
  }
}
