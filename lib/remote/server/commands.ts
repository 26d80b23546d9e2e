/** `Commands.Run` of the .proto: the server itself drives a job of one rank, for a client that speaks only gRPC. */
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { spawnAgent } from "../../jobs/agent/spawn.js";
import { localCluster } from "../../jobs/clusters/local.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import { partsOfOutput, receiveFiles, type TransferLimits } from "../../jobs/link/transfer/index.js";
import type { AgentChannel } from "../../protocol/messages.js";
import { untilAborted } from "../../support/system/abort.js";
import { checkWords } from "../../support/validation/checks.js";
import { runCommand, type Site } from "../command.js";
import { INPUT, OUTPUT } from "../folders.js";
import type { Command, RunEvent, RunRequest } from "./messages.js";

/** As timeout(1) has it. */
const TIMED_OUT = { code: 124, timedOut: true };

export interface RunOptions {
  limits: TransferLimits;
  signal: AbortSignal;
  wrapAgent: (agent: AgentChannel) => AgentChannel;
}

/** Writes the input folder, and resolves to the command that follows it. */
async function receiveRequests(
  requests: AsyncIterable<RunRequest>,
  folder: string,
  limits: TransferLimits,
): Promise<Command> {
  let command: Command | undefined;
  async function* input() {
    for await (const request of requests) {
      if ((command = request.command)) return;
      if (request.input) yield request.input;
    }
  }
  await receiveFiles(input(), folder, limits);
  if (!command) throw new Error("the requests ended without a command. Send one after the input");
  if (!command.argv[0]) throw new Error("the command's argv is empty. Give a program and its arguments");
  checkWords("argv", command.argv);
  return command;
}

/** The log and then the exit. A client that reads slowly slows the command down, so that no lines pile up here. */
function run(
  { argv, env }: Command,
  agent: AgentChannel,
  folders: ReturnType<Site["folders"]>,
  signal: AbortSignal,
): { events: AsyncIterable<RunEvent>; finished: Promise<unknown> } {
  const events = new PassThrough({ objectMode: true });
  const paced: AgentChannel = {
    ...agent,
    async receive() {
      // After an abort, the agent's last events must get through for the job to end.
      if (events.writableNeedDrain) await once(events, "drain", { signal }).catch(() => {});
      return agent.receive();
    },
  };
  // The agent stays after the job, since the output is in its workspace.
  const cluster: Site["cluster"] = (request) =>
    localCluster(request, () => ({ agent: paced, release: async () => {} }));
  const site = { cluster, cwd: folders.input, folders: () => folders };
  const finished = runCommand(argv, site, {
    env,
    signal,
    stdio: "silent",
    onLog: (log) => events.write({ log }),
  })
    .then(({ exitCode, signal }) => events.end({ exit: { code: exitCode, signal } }))
    .catch((error: Error) => {
      if (error instanceof TrainingError && error.reason === "timeout") events.end({ exit: TIMED_OUT });
      else events.destroy(signal.aborted ? (signal.reason as Error) : error);
    });
  return { events: events.on("error", () => {}), finished };
}

export async function* answerRun(
  requests: AsyncIterable<RunRequest>,
  { limits, signal, wrapAgent }: RunOptions,
): AsyncGenerator<RunEvent> {
  const { agent, workspace, release } = spawnAgent();
  const folders = { input: join(workspace, INPUT), output: join(workspace, OUTPUT) };
  let finished: Promise<unknown> | undefined;
  try {
    await Promise.all([mkdir(folders.input), mkdir(folders.output)]);
    const command = await receiveRequests(untilAborted(requests, signal), folders.input, limits);
    const running = run(command, wrapAgent(agent), folders, signal);
    finished = running.finished;
    yield* running.events;
    for await (const output of partsOfOutput(folders.output)) yield { output };
  } finally {
    await finished;
    await release();
  }
}
