/**
 * Errors whose cause is in the user's files. Their message says all, so a job ends with it alone: no rank prints a
 * stack trace, and no restart is tried. They are marked, not wrapped, so that each keeps its class.
 */
const marked = new WeakSet<Error>();

export const isInputError = (error: unknown): error is Error => error instanceof Error && marked.has(error);

/** Leaves out the errors of system calls, such as a network disk's EIO, which a restart may get past. */
export function asInputError(error: unknown): unknown {
  if (error instanceof Error && !("syscall" in error)) marked.add(error);
  return error;
}

export const rejectAsInputError = (error: unknown): Promise<never> => Promise.reject(asInputError(error));

/** Runs `read`, and takes whatever it throws for an error in the input. */
export function markingErrors<Result>(read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw asInputError(error);
  }
}
