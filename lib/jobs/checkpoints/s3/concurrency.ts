/** Runs `task` on each item, `limit` at a time. After a failure it starts no more, and rejects when all have ended. */
export async function forEachAtOnce<Item>(
  items: readonly Item[],
  limit: number,
  task: (item: Item) => Promise<unknown>,
): Promise<void> {
  const queue = items.values();
  const failures: unknown[] = [];
  const work = async () => {
    for (const item of queue)
      if (failures.length === 0) await task(item).catch((error) => failures.push(error));
  };
  await Promise.all(Array.from({ length: limit }, work));
  if (failures.length > 0) throw failures[0];
}
