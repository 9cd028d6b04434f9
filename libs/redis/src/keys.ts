/** Part of every key. It goes up when a release can no longer read what an earlier one stored. */
const layoutVersion = 'v1';

/** The installation of a URL that names none. */
export const defaultInstallation = 'coppice';

/** The prefixes of an installation's keys. Each ends in `:`. */
export interface KeyLayout {
  /** The tree feed: the platform writes it, and operators read it. */
  readonly feed: string;
  /** The platform's own queues and maps, which are closed to operators. */
  readonly platform: string;
  /** What the prefixes of all operator namespaces start with. */
  readonly operators: string;
  /**
   * The queues and maps of the operators that run in one namespace. No such prefix starts with
   * another. Throws unless `namespace` is a DNS label, as the name of every namespace is.
   */
  operatorsIn(namespace: string): string;
}

/** Throws unless `namespace` is a DNS label, which also makes it safe in a key or an ACL pattern. */
export function checkNamespace(namespace: string): string {
  if (/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(namespace)) return namespace;
  throw new Error(
    `the namespace ${JSON.stringify(namespace)} must be 1 to 63 lower-case letters, digits ` +
      'or "-", and start and end with a letter or a digit',
  );
}

/** Throws unless `installation` is safe inside a key, a hash tag and an ACL pattern. */
export function keyLayout(installation: string): KeyLayout {
  if (!/^[a-z\d][\w.-]{0,62}$/i.test(installation)) {
    throw new Error(
      `the installation name ${JSON.stringify(installation)} must be 1 to 63 letters, digits, ` +
        '".", "_" or "-", and start with a letter or a digit',
    );
  }
  const root = `${installation}:${layoutVersion}`;
  return {
    feed: `${root}:feed:`,
    platform: `${root}:platform:`,
    operators: `${root}:operators:`,
    operatorsIn: (namespace) => `${root}:operators:ns:${checkNamespace(namespace)}:`,
  };
}
