import { type ErrorRecord, parseErrorSummary } from "../../protocol/error-file.js";

/** With more output after it than this, a traceback is of an exception that the script handled. */
const MAX_LINES_AFTER = 20;
const FRAME = /^ {2}File ".*", line \d+/;
const RECORD_FRAME = /error_handler\.py", line \d+, in record_exception$/;
/** What libtorch and Python print while they shut down. */
const SHUTDOWN_NOISE = /^\[[WEI]\d{3,4} |^terminate called|^\S+:\d+: \w*Warning: /;

/** The exception that ended a Python rank, read from the end of its stderr, so that no script has to opt in. */
export function findPythonError(stderr: string[]): ErrorRecord | undefined {
  // PyTorch's excepthook puts the rank before each line.
  let lines = stderr.map((line) => line.replace(/^\[rank\d+\]: ?/, ""));
  const ignored = lines.findLastIndex((line) => line.startsWith("Exception ignored in"));
  if (ignored !== -1 && lines.findLastIndex(isHeading) <= ignored + 1) lines = lines.slice(0, ignored);
  lines = withoutRecordFailure(lines);

  const lastFrame = lines.findLastIndex((line) => FRAME.test(line));
  const summary = lines.findIndex((line, index) => index > lastFrame && /^[\w.<>]+(:|$)/.test(line));
  if (lastFrame === -1 || summary === -1 || lines.length - summary > MAX_LINES_AFTER) return undefined;

  const noise = lines.findIndex((line, index) => index > summary && SHUTDOWN_NOISE.test(line));
  const end = noise === -1 ? lines.length : noise;
  const heading = lines.findLastIndex(isHeading);
  // A syntax error has no heading, and a very long traceback has lost it.
  const start = heading === -1 ? lines.findIndex((line) => FRAME.test(line)) : heading;
  return parseErrorSummary(lines.slice(summary, end).join("\n").trim(), lines.slice(start, end).join("\n"));
}

/** On a full disk `@record` fails to write the error file, and chains one or two OSErrors after the script's error. */
function withoutRecordFailure(lines: string[]): string[] {
  const recording = lines.findIndex((line) => RECORD_FRAME.test(line));
  const itsHeading = lines.findLastIndex((line, index) => index < recording && isHeading(line));
  const scriptsLastFrame = lines.findLastIndex((line, index) => index < itsHeading && FRAME.test(line));
  if (scriptsLastFrame === -1) return lines;
  const end = lines.findIndex(
    (line, index) => index > scriptsLastFrame && line.startsWith("During handling"),
  );
  return end === -1 ? lines : lines.slice(0, end);
}

function isHeading(line: string): boolean {
  return line.endsWith("Traceback (most recent call last):");
}
