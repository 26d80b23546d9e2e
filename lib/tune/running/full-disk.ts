/** A full disk is no fault of one trial, and would fail every later one. So it ends the sweep, which can be restored. */

/** By its words, since the error may come from Python or from libtorch, which have no `code`. */
const FULL_DISK =
  /no space left on device|disk quota exceeded|\bEDQUOT\b|PytorchStreamWriter failed writing/i;
/** A DataLoader's shared memory runs out with the same words, but because of one trial's batch size. */
const SHARED_MEMORY = /<\/torch_\w+>/;

const MAX_CAUSES = 8;

/** The line that says that a disk is full, of `error` or of one of its causes. */
export function findFullDisk(error: unknown): string | undefined {
  for (let depth = 0; error instanceof Error && depth < MAX_CAUSES; depth++, error = error.cause) {
    const line = error.message.split("\n").find((each) => FULL_DISK.test(each) && !SHARED_MEMORY.test(each));
    if (line) return line.trim();
  }
  return undefined;
}
