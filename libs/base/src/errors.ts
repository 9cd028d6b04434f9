type ErrorClass = abstract new (...args: never[]) => Error;

/** A handler for `catch` that turns these errors into `undefined`, and throws any other again. */
export function ignoring(...classes: ErrorClass[]): (error: unknown) => undefined {
  return (error) => {
    if (!classes.some((it) => error instanceof it)) throw error;
  };
}
