/** Raised when a release can no longer read what an earlier one stored. */
const layoutVersion = 'v1';

/** The installation of a URL that names none. */
export const defaultInstallation = 'coppice';

/** The prefixes of an installation's keys and channels. Each ends in `:`. */
export interface KeyLayout {
  /** The tree feed: the platform writes it, and operators read it. */
  readonly feed: string;
  /** The platform's own queues and maps, which are closed to operators. */
  readonly platform: string;
  /** The queues and maps of every other operator. */
  readonly operators: string;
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
  return { feed: `${root}:feed:`, platform: `${root}:platform:`, operators: `${root}:operators:` };
}
