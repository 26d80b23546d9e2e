/** Progress goes to stderr, which leaves stdout to the command that runs after set-up. */
export function announce(line: string): void {
  process.stderr.write(`${line}\n`);
}

/** Counts bytes toward a total: on one changing line in a terminal, and a line each quarter in a log. */
export function meter(label: string, totalBytes: number): (bytes: number) => void {
  const { isTTY } = process.stderr;
  const step = isTTY ? 1 : 25;
  const isQuick = !(totalBytes > 20e6);
  let done = 0;
  let shown = 0;
  return (bytes) => {
    done += bytes;
    const percent = Math.min(100, Math.floor((100 * done) / totalBytes / step) * step);
    if (isQuick || percent === shown) return;
    shown = percent;
    const line = `  ${label} ${percent}% of ${Math.round(totalBytes / 1e6)} MB`;
    process.stderr.write(isTTY && percent < 100 ? `${line}\r` : `${line}\n`);
  };
}
