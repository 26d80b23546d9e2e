/** A record of the places that did not work out, for the one error that lists them all. */
export class Attempts {
  readonly #lines: string[] = [];

  /** Gives what `action` gives, or notes why it failed and gives undefined. */
  async try<Result>(place: string, action: () => Result | Promise<Result>): Promise<Result | undefined> {
    try {
      return await action();
    } catch (error) {
      this.note(place, reasonOf(error as Error));
      return undefined;
    }
  }

  note(place: string, reason: string): void {
    this.#lines.push(`  - ${place}: ${reason}`);
  }

  failure(fix: string): Error {
    return new Error(["Could not get a usable libtorch. Tried:", ...this.#lines, fix].join("\n"));
  }
}

/** fetch() says only "fetch failed", and keeps the reason in the cause, or in the cause's own. */
function reasonOf({ message, cause }: Error): string {
  if (!(cause instanceof Error)) return message;
  return `${message} (${reasonOf(cause) || (cause as NodeJS.ErrnoException).code})`;
}
