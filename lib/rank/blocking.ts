interface Handle {
  fd: number;
  setBlocking?(blocking: boolean): number;
}

/**
 * Makes writes to a pipe or socket finish before they return, and gives its descriptor. A training loop may never
 * yield, and Node drops what is still queued when it is killed. Node has no public switch for this.
 */
export function makeBlocking(stream: object): number | undefined {
  const handle = (stream as { _handle?: Handle })._handle;
  handle?.setBlocking?.(true);
  return handle?.fd;
}
