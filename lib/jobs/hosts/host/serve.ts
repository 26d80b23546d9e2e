import { hostname } from "node:os";
import type { Channel } from "../../../protocol/channel.js";
import type { AgentChannel, DriverChannel } from "../../../protocol/messages.js";
import { readManifest } from "../../../support/system/package.js";
import { spawnAgent } from "../../agent/spawn.js";
import type { Link } from "../../link/link.js";
import type { TransferLimits } from "../../link/transfer/index.js";
import { answerRequests, type Handler } from "../requests.js";
import { serveFiles } from "./files.js";
import { listenForProbes, probe } from "./network.js";

export interface ServeOptions {
  /** For each upload. */
  limits?: TransferLimits;
  /** Ends the job. The driver is told the message of its reason, such as "its agent got SIGTERM". */
  signal?: AbortSignal;
  /** The job's `hostTimeoutMs` may lengthen the link's wait for a silent driver. */
  waitsAsLongAsDriver?: boolean;
  /** Stands between the driver and the agent. */
  wrapAgent?: (agent: AgentChannel) => AgentChannel;
}

const introduce: Handler<"introduce"> = ({ variables }, exchange) =>
  exchange.send({
    version: readManifest().version,
    hostname: hostname(),
    variables: Object.fromEntries(variables.map((name) => [name, process.env[name]!])),
  });

const DROP_POLL_MS = 200;

/**
 * Makes this host one of a job's hosts, for the driver at the other end of `link`, who uses a `RemoteHost`. Resolves,
 * to why the job ended here, when nothing of it is left and the link is closed.
 */
export async function serveJob(link: Link, options: ServeOptions = {}): Promise<Error> {
  const { agent: spawned, workspace, shutDown, release } = spawnAgent();
  const agent = options.wrapAgent?.(spawned) ?? spawned;
  const driver = link.accept("agent") as Promise<Channel<object, object>> as Promise<DriverChannel>;
  let graceMs = 0;
  answerRequests(link, "introduce", introduce);
  answerRequests(link, "listen-for-probes", listenForProbes);
  answerRequests(link, "probe", probe);
  const stopUploads = serveFiles(link, workspace, { limits: options.limits });

  async function relayCommands(): Promise<never> {
    for (;;) {
      const command = await (await driver).receive();
      if (command.type === "configure") {
        const { shutdownTimeoutMs, hostTimeoutMs = 0 } = command.settings;
        graceMs = shutdownTimeoutMs;
        if (options.waitsAsLongAsDriver)
          link.session.peerTimeoutMs = Math.max(link.session.peerTimeoutMs, hostTimeoutMs);
      }
      await agent.send(command);
    }
  }

  let dropWatch: NodeJS.Timeout | undefined;
  async function relayEvents(): Promise<never> {
    for (;;) {
      const event = await agent.receive();
      // The signal that shuts this host down has often killed the driver too, and a scheduler soon kills what is left.
      if (event.type === "collect")
        dropWatch ??= setInterval(
          () => link.session.droppedAt !== undefined && agent.close(),
          DROP_POLL_MS,
        ).unref();
      await (await driver).send(event);
    }
  }

  const { signal } = options;
  const ending = new AbortController();
  const reason = await new Promise<Error>((end) => {
    for (const relay of [relayCommands(), relayEvents()]) relay.catch(end);
    signal?.addEventListener("abort", () => end(signal.reason as Error), { signal: ending.signal });
    if (signal?.aborted) end(signal.reason as Error);
  });
  ending.abort();
  // The relays go on meanwhile, for a rank may answer SIGTERM with a last checkpoint.
  if (signal?.aborted) await shutDown(graceMs);
  clearInterval(dropWatch);
  await stopUploads();
  await release(graceMs);
  await link.close(reason.message);
  return reason;
}
