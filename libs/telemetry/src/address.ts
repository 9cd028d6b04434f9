/** Where a server listens. With no host it listens on every interface; port 0 takes a free one. */
export interface Address {
  host?: string;
  port: number;
}

/** Parses `:8080`, `8080`, `127.0.0.1:8080` or `[::1]:8080`. An error names `setting`. */
export function parseAddress(text: string, setting: string): Address {
  const match = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text.trim());
  const port = Number(match?.[3]);
  if (!match || port > 65_535) {
    throw new Error(`${setting} is ${JSON.stringify(text)}; write it as ":8080" or "HOST:PORT"`);
  }
  const host = match[1] ?? match[2];
  return host ? { host, port } : { port };
}
