/** A queue with one reader, who gets all that was put in before learning that it has ended. */
export class Inbox<Item> {
  readonly #items: Item[] = [];
  #ending?: Error;
  #wake?: () => void;

  put(item: Item): void {
    if (!this.#ending) this.#items.push(item);
    this.#wake?.();
  }

  end(reason: Error): void {
    this.#ending ??= reason;
    this.#wake?.();
  }

  async take(): Promise<Item> {
    while (this.#items.length === 0) {
      if (this.#ending) throw this.#ending;
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    return this.#items.shift()!;
  }
}
