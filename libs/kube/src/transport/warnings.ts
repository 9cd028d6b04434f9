import { LRUCache } from 'lru-cache';

/** A warning is reported again only after this many others have come since it was last seen. */
const maxRemembered = 1000;
const maxLength = 1024;

/** Reports each distinct warning that the API server sends, once. */
export class ServerWarnings {
  readonly #report: (warning: string, action: string) => void;
  readonly #seen = new LRUCache<string, true>({ max: maxRemembered });

  constructor(report: (warning: string, action: string) => void) {
    this.#report = report;
  }

  /** `header` is all of an answer's Warning headers, joined. Kubernetes' own have the code 299. */
  add(header: string, action: string): void {
    for (const [, code, quoted = ''] of header.matchAll(/(\d{3}) \S+ "((?:[^"\\]|\\.)*)"/g)) {
      const bytes = Buffer.from(quoted.replace(/\\(.)/g, '$1'), 'latin1');
      const warning = bytes.toString('utf8', 0, maxLength);
      if (code !== '299' || warning === '' || this.#seen.get(warning)) continue;
      this.#seen.set(warning, true);
      this.#report(warning, action);
    }
  }
}
