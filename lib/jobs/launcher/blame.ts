/** Which rank's failure caused the others, and how to say so. */
import { type ErrorRecord, fromErrorRecord } from "../../protocol/error-file.js";
import type { RankExit } from "../../protocol/messages.js";
import { extendError, type RankFailure, TrainingError } from "./training-error.js";

export interface HostedExit extends RankExit {
  host: string;
}

const LINES_IN_MESSAGE = 10;
const PEER_LOST = [
  /\bERR_PEER_LOST\b/,
  /gloo.*(Connection (closed|reset|refused)|Read error|Broken pipe|Socket (unexpectedly )?closed)/is,
  /Dist(Network|Store|Backend)Error.*(Failed to recv|Connection (reset|was likely closed)|Broken pipe)/is,
  /ncclRemoteError|remote process exited/,
];

function errorText({ name, message, properties, cause }: ErrorRecord): string {
  return `${name}: ${message} ${properties?.code ?? ""}\n${cause ? errorText(cause) : ""}`;
}

/** Whether a rank failed only because a peer went away. */
export function isBystander({ error, signal, logTail }: RankExit): boolean {
  if (signal === "SIGKILL" && !error) return false;
  const evidence = error ? errorText(error) : logTail.slice(-LINES_IN_MESSAGE).join("\n");
  return PEER_LOST.some((pattern) => pattern.test(evidence.slice(0, 4000)));
}

/** The ranks that failed, the likeliest cause first. */
function failuresByCause(exits: HostedExit[]): HostedExit[] {
  const failed = exits.filter((exit) => !exit.succeeded).sort((a, b) => a.time - b.time);
  const own = failed.filter((exit) => !exit.stopped);
  const bystanders = own.filter(isBystander);
  const causes = own.filter((exit) => !bystanders.includes(exit));
  if (causes.length > 0) return [...causes, ...bystanders];
  // A rank that threw may have closed its connections, and then been too slow to exit before we stopped it.
  const slow = failed.filter((exit) => exit.stopped && exit.error && !isBystander(exit));
  return slow.length + bystanders.length > 0 ? [...slow, ...bystanders] : failed;
}

function toFailure(exit: HostedExit): RankFailure {
  return {
    rank: exit.rank,
    host: exit.host,
    exitCode: exit.exitCode ?? undefined,
    signal: exit.signal ?? undefined,
    cause: exit.error && fromErrorRecord(exit.error),
    logTail: exit.logTail,
    bystander: isBystander(exit),
  };
}

/** V8 prints a message and aborts, so no error is recorded. A shell in between turns the signal into an exit code. */
function ranOutOfHeap({ error, exitCode, signal, logTail }: RankExit): boolean {
  const aborted = !error && (signal !== null || exitCode! > 128);
  return aborted && logTail.some((line) => /JavaScript (heap )?out of memory/.test(line));
}

function whatHappened(exit: RankExit): string {
  const { error, exitCode, signal } = exit;
  if (ranOutOfHeap(exit)) return "ran out of memory: its JavaScript heap reached its limit.";
  if (error) return `failed with ${error.name}: ${error.message}`;
  if (signal) return `was killed by ${signal}.`;
  return exitCode === 0 ? "exited before its function returned." : `exited with code ${exitCode}.`;
}

function hint(first: HostedExit, exits: HostedExit[]): string | undefined {
  if (ranOutOfHeap(first)) {
    return (
      "Raise the limit with --max-old-space-size=MEGABYTES, on the driver's command line or in the ranks' " +
      "NODE_OPTIONS. Tensors and typed arrays do not count towards it."
    );
  }
  if (first.signal === "SIGKILL" && !first.stopped) {
    return "The usual sender is the kernel, when the host or container is out of memory. Check dmesg.";
  }
  if (first.logTail.some((line) => line.includes("op.preamble.length <= op.nbytes"))) {
    return "The ranks probably passed tensors of different sizes to one collective.";
  }
  const early = exits.find((exit) => exit.succeeded && !exit.stopped);
  if (early && isBystander(first)) {
    return `Rank ${early.rank} had already finished. Every rank must make the same collective calls.`;
  }
  return undefined;
}

/** The error for an attempt in which some rank did not succeed. */
export function blame(exits: HostedExit[], numHosts: number): TrainingError {
  const failed = failuresByCause(exits);
  const [first, ...others] = failed as [HostedExit, ...HostedExit[]];
  const lastLines = first.logTail.filter((line) => line.trim()).slice(-LINES_IN_MESSAGE);
  const paragraphs = [
    `Rank ${first.rank}${numHosts > 1 ? ` on ${first.host}` : ""} ${whatHappened(first)}`,
    hint(first, exits),
    others.length > 0 && `Ranks that failed after it: ${others.map(({ rank }) => rank).join(", ")}.`,
    !first.error?.stack &&
      !ranOutOfHeap(first) &&
      lastLines.length > 0 &&
      ["Its last lines:", ...lastLines].join("\n  "),
  ];
  return new TrainingError("failed", paragraphs.filter(Boolean).join("\n"), {
    failures: failed.map(toFailure),
  });
}

/** An interruption can come while we wait for a failed attempt to shut down. It must not hide that failure. */
export function withEarlierFailure(interruption: unknown, exits: HostedExit[], numHosts: number): unknown {
  const failed = exits.some((exit) => !exit.succeeded && !exit.stopped && !isBystander(exit));
  if (!failed || !(interruption instanceof TrainingError)) return interruption;
  const { message, failures } = blame(exits, numHosts);
  return extendError(interruption, `${interruption.message}\n${message}`, failures);
}
