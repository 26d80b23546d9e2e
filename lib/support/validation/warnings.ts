/** Prints at once. `process.emitWarning` waits for the event loop, which a training loop may never reach. */
export function warn(message: string): void {
  console.warn("torch-distributor: warning: %s", message);
}

const warned = new Set<string>();

/** Warns the first time that this process meets `key`. Give one when the message quotes values that vary. */
export function warnOnce(message: string, key = message): void {
  if (warned.has(key)) return;
  warned.add(key);
  warn(message);
}

/** For a process that goes on to another run, whose user has seen none of them. */
export function forgetWarnings(): void {
  warned.clear();
}
