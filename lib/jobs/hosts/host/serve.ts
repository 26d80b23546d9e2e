import { statSync } from "node:fs";
import { hostname } from "node:os";
import { basename, join, relative } from "node:path";
import { spawnAgent } from "../../agent/spawn.js";
import type { AgentChannel, DriverChannel } from "../../../protocol/messages.js";
import type { Link } from "../../link/link.js";
import { readManifest } from "../../../support/system/package.js";
import { answerRequests } from "../requests.js";
import {
  checkRelativePath,
  listFiles,
  receiveFiles,
  type ReceiveOptions,
  sendFiles,
} from "../../link/transfer/index.js";
import { findRoute, lightBeacon } from "./network.js";
import { linkPackages } from "./packages.js";

export interface ServeOptions {
  /** For each upload. */
  limits?: Pick<ReceiveOptions, "maxBytes" | "maxFiles" | "advice">;
  /** Ends the job. The driver is told the message of its reason, such as "its agent got SIGTERM". */
  signal?: AbortSignal;
  /** Stands between the driver and the agent. */
  oversee?: (agent: AgentChannel) => AgentChannel;
}

/** Returns a function that stops all uploads, so that none writes into a workspace that is being removed. */
function acceptUploads(link: Link, workspace: string, { limits }: ServeOptions): () => Promise<void> {
  const stop = new AbortController();
  const uploads: Promise<unknown>[] = [];
  answerRequests(link, "put", ({ into, checkpoint }, { files }) => {
    const upload = receiveFiles(files, workspace, { ...(!checkpoint && limits), into, signal: stop.signal });
    uploads.push(upload);
    return upload;
  });
  return async () => {
    stop.abort();
    await Promise.allSettled(uploads);
  };
}

function answerDriver(link: Link, workspace: string): void {
  answerRequests(link, "introduce", ({ variables }, exchange) =>
    exchange.answer({
      version: readManifest().version,
      hostname: hostname(),
      variables: Object.fromEntries(variables.map((name) => [name, process.env[name]!])),
    }),
  );
  answerRequests(link, "beacon", lightBeacon);
  answerRequests(link, "route", findRoute);
  answerRequests(link, "get", async ({ path, checkpoint }, exchange) => {
    if (checkpoint)
      return sendFiles(exchange.files, listFiles(path)).then(() => exchange.answer({ skipped: [] }));
    checkRelativePath(path);
    const source = join(workspace, path);
    const as = statSync(source).isFile() ? basename(path) : "";
    const skipped: string[] = [];
    const onSkip = (file: string, reason: string) => skipped.push(`${relative(source, file)}: ${reason}`);
    await sendFiles(exchange.files, listFiles(source, { as, confined: true, onSkip }));
    await exchange.answer({ skipped });
  });
  answerRequests(link, "packages", async ({ project }, exchange) => {
    linkPackages(workspace, project);
    await exchange.answer({});
  });
}

async function relayEvents(agent: AgentChannel, launcher: Promise<DriverChannel>): Promise<never> {
  for (;;) {
    const event = await agent.receive();
    await (await launcher).send(event);
  }
}

/**
 * Makes this host one of a job's hosts, for the driver at the other end of `link`, who uses a `RemoteHost`. Resolves,
 * to why the job ended here, when nothing of it is left and the link is closed.
 */
export async function serveJob(link: Link, options: ServeOptions = {}): Promise<Error> {
  const { agent: spawned, workspace, shutDown, release } = spawnAgent();
  const agent = options.oversee?.(spawned) ?? spawned;
  const launcher: Promise<DriverChannel> = link.accept("agent");
  let graceMs = 0;
  answerDriver(link, workspace);
  const stopUploads = acceptUploads(link, workspace, options);

  async function relayCommands(): Promise<never> {
    for (;;) {
      const command = await (await launcher).receive();
      if (command.type === "configure") graceMs = command.settings.shutdownTimeoutMs;
      await agent.send(command);
    }
  }

  const { signal } = options;
  const ending = new AbortController();
  const reason = await new Promise<Error>((end) => {
    for (const relay of [relayCommands(), relayEvents(agent, launcher)]) relay.catch(end);
    signal?.addEventListener("abort", () => end(signal.reason as Error), { signal: ending.signal });
    if (signal?.aborted) end(signal.reason as Error);
  });
  ending.abort();
  // The relays go on meanwhile, for a rank may answer SIGTERM with a last checkpoint.
  if (signal?.aborted) await shutDown(graceMs);
  await stopUploads();
  await release(graceMs);
  await link.close(reason.message);
  return reason;
}
