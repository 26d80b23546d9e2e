import { basename } from "node:path";
import { quoteForShell } from "../../../support/system/programs.js";
import { DEFAULT_HOST_TIMEOUT_MS } from "../../../protocol/messages.js";
import { Variable } from "../../../protocol/rank.js";
import { ERROR_PREFIX } from "../../hosts/invitation.js";
import type { Allocation, Cluster, ClusterRequest, Verdict } from "../cluster.js";
import { linkedAllocation } from "../linked.js";
import type { Engine } from "./engine.js";
import type { EngineOptions } from "./options.js";
import { listenForAgents } from "./listener.js";
import { JoiningAgents } from "./joining.js";
import { checkProgram, Submission } from "./submission.js";

/** How long an engine may take to wind up after its agents have. */
const WIND_UP_MS = 20_000;
const CANCEL_GRACE_MS = 5000;
/** An engine might wait for ever for a lost host, and the user is waiting to hear of it. */
const CANCEL_GRACE_AFTER_LOSS_MS = 2000;

function engineEnvironment(engine: Engine, invitation: object): NodeJS.ProcessEnv {
  return {
    ...process.env,
    ...engine.env,
    // The driver's loaders and debugger are not on the hosts.
    NODE_OPTIONS: undefined,
    [Variable.invitation]: Buffer.from(JSON.stringify(invitation)).toString("base64url"),
    [Variable.mpiProcess]: engine.agentPerRank ? "1" : undefined,
  };
}

async function allocate(
  engine: Engine,
  options: EngineOptions,
  { hostTimeoutMs = DEFAULT_HOST_TIMEOUT_MS }: ClusterRequest,
  signal: AbortSignal,
  notify: (message: string) => void,
): Promise<Allocation> {
  checkProgram(engine.command[0]);
  const program = basename(engine.command[0]);
  for (const notice of engine.notices ?? []) notify(notice);
  const agents = new JoiningAgents(engine);
  const listener = await listenForAgents(options, hostTimeoutMs, (link, address) =>
    agents.add(link, address),
  );
  const causes = new Set<string>();
  let waiting = true;
  let verdict: Verdict | undefined;
  let isCancelling = false;

  const environment = engineEnvironment(engine, listener.invitation);
  const submission = new Submission(engine.command, environment, (line) =>
    (waiting ? readBeforeJob : readDuringJob)(line),
  );

  function readBeforeJob(line: string): void {
    const notice = engine.noticeIn?.(line);
    const cause = engine.causeIn?.(line);
    if (cause) causes.add(cause);
    if (line.includes(ERROR_PREFIX))
      agents.fail(new Error(line.slice(line.indexOf(ERROR_PREFIX) + ERROR_PREFIX.length)));
    else if (engine.saysAgentDied?.(line)) failWithOutput("could not start an agent");
    else if (notice) notify(notice);
  }
  /** With the engine's word for it, there is no need to wait for a dropped connection to come back. */
  function readDuringJob(line: string): void {
    if (!isCancelling) verdict ??= engine.verdictIn?.(line);
    if (!engine.saysAgentDied?.(line)) return;
    for (const link of agents.links) if (link.session.droppedAt !== undefined) link.abandon(new Error(line));
  }
  function failWithOutput(what: string): void {
    const details =
      causes.size > 0
        ? [`${program} ${what}:`, ...causes]
        : [`${program} ${what}. Its last lines:`, ...submission.lastLines];
    agents.fail(new Error(details.join("\n  ")));
  }
  void submission.ended.then((how) => {
    failWithOutput(`ended ${how} before the job began`);
    for (const link of agents.links) link.abandon(new Error(`${program} ended ${how}`));
  });
  const giveUp = () => {
    agents.fail(signal.reason);
    if (waiting) void listener.close();
  };
  signal.addEventListener("abort", giveUp);
  if (signal.aborted) giveUp();

  try {
    const hosts = (await agents.complete).map((host) => ({ ...host, sharesFiles: options.sharedFiles }));
    const allocation = await linkedAllocation(hosts);
    submission.outliveDriver();
    return {
      ...allocation,
      singleUse: engine.agentPerRank,
      verdict: () => verdict,
      unref: () => [allocation, listener, submission].forEach((each) => each.unref()),
      async release() {
        await allocation.release();
        const allCleanedUp = hosts.every(({ remote }) => remote.hasCleanedUp);
        const closed = listener.close();
        if (allCleanedUp) await submission.endsWithin(WIND_UP_MS);
        isCancelling = true;
        await submission.cancel(allCleanedUp ? CANCEL_GRACE_MS : CANCEL_GRACE_AFTER_LOSS_MS);
        await closed;
      },
    };
  } catch (error) {
    waiting = false;
    await listener.close();
    await submission.cancel(CANCEL_GRACE_MS);
    throw signal.aborted ? signal.reason : error;
  } finally {
    waiting = false;
    signal.removeEventListener("abort", giveUp);
  }
}

/** The cluster of an engine whose command starts our agents. They dial the driver. */
export function engineCluster(engine: Engine, options: EngineOptions, request: ClusterRequest): Cluster {
  return {
    allocate(signal, notify, avoid = []) {
      const command = (avoid.length > 0 && engine.commandWithout?.(avoid)) || engine.command;
      return allocate({ ...engine, command }, options, request, signal, notify);
    },
    describe: async () => engine.command.map(quoteForShell).join(" "),
  };
}
