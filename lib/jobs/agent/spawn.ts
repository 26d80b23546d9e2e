import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Duplex } from "node:stream";
import { requireUnpacked } from "../../support/system/asar.js";
import { removeFolderOrWarn } from "../../support/system/folders.js";
import { packageRoot } from "../../support/system/package.js";
import { processTableSource } from "../../support/system/process-table.js";
import { ownNodeEnvironment, requireNode } from "../../support/system/runtime.js";
import { requirePipes, unrefChild } from "../../support/system/descriptors.js";
import { streamChannel } from "../../protocol/channel.js";
import type { AgentChannel } from "../../protocol/messages.js";
import { Variable } from "../../protocol/rank.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { awaitGreeting, ELECTRON_ENTRY, FUSE_PROBLEM, refuseInCopyOfApp } from "./electron.js";
import { withMpiDescriptor } from "./mpi-descriptor.js";
import { ProcessFamily } from "./process-family.js";

export interface AgentOptions {
  /** Ranks share our standard input, as under torchrun. Otherwise theirs is empty. */
  inheritStdin?: boolean;
  nodePath?: string;
}

export interface SpawnedAgent {
  agent: AgentChannel;
  /** A private folder, which is removed when the agent ends. */
  workspace: string;
  /** Has the agent stop its ranks, with the channel still open for a last checkpoint. Resolves when it has exited. */
  shutDown: (graceMs: number) => Promise<void>;
  /** Closes the channel, and resolves when nothing of the job is left. Ranks that still run get `graceMs` to end. */
  release: (graceMs?: number) => Promise<void>;
  /** From now on, it does not keep this process alive. */
  unref: () => void;
}

/** How long an agent whose ranks have ended may take to clean up. */
const EXIT_TIMEOUT_MS = 10_000;

function agentEnvironment(): NodeJS.ProcessEnv {
  const { NODE_OPTIONS, ...env } = ownNodeEnvironment();
  return { ...env, [Variable.nodeOptions]: NODE_OPTIONS };
}

/** Kills the ranks and removes the workspace of an agent that was killed before it could. */
async function cleanUpAfterAgent(workspace: string): Promise<void> {
  const now = performance.now();
  await ProcessFamily.leftIn(workspace).gone(() => now);
  await removeFolderOrWarn(workspace);
}

function warnOfHiddenProcesses(): void {
  if (processTableSource() !== "none") return;
  warnOnce(
    "This host has no /proc and no working ps. Ranks and their children end with the job, but a child that has left " +
      "its rank's process group, as a daemon does, cannot be found and stays. Mount /proc to have those ended too.",
  );
}

/** Starts an agent on this host. Whichever of it and us is killed, the other cleans up. */
export function spawnAgent({ inheritStdin = false, nodePath }: AgentOptions = {}): SpawnedAgent {
  requireNode();
  warnOfHiddenProcesses();
  // An app may be built so that its Electron will not run as Node. Then the ranks' Node has to run the agent too.
  const node = (process.versions.electron && nodePath) || process.execPath;
  const isElectron = Boolean(process.versions.electron) && node === process.execPath;
  if (isElectron) refuseInCopyOfApp();
  const main = requireUnpacked(join(packageRoot, isElectron ? ELECTRON_ENTRY : "dist/jobs/agent/main.js"));
  const workspace = resolve(tmpdir(), `torch-distributor-${randomBytes(6).toString("hex")}`);
  // Detached, the agent outlives whatever kills the driver or its process group. It then sees its channel close.
  const child = spawn(node, [main, workspace], {
    detached: true,
    ...withMpiDescriptor(
      [inheritStdin ? "inherit" : "ignore", isElectron ? "pipe" : "ignore", "pipe", "pipe"],
      agentEnvironment(),
    ),
  });
  requirePipes(child);
  let stderr = "";
  child.stderr!.on("data", (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-2000)));
  const ending = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(`its agent could not start (${error.message})`));
    child.on("exit", (code, signal) => {
      if (code === 0) resolve("its agent was told to stop");
      else resolve(`its agent ended with ${signal ?? `code ${code}`}\n${stderr}`.trim());
    });
  });

  const channel: AgentChannel = streamChannel(child.stdio[3] as Duplex);
  try {
    // Only now that there is an agent to remove it, should this process be killed.
    mkdirSync(workspace, { mode: 0o700 });
  } catch (cause) {
    child.kill("SIGKILL");
    throw new Error(`The job needs a temporary folder. Check TMPDIR (${(cause as Error).message}).`, {
      cause,
    });
  }
  const isAgent = isElectron ? awaitGreeting(child) : Promise.resolve(true);
  void isAgent.then((is) => is || channel.close());
  let closed = false;
  const agent: AgentChannel = {
    send: (command) => channel.send(command),
    receive: () =>
      channel.receive().catch(async (error: unknown) => {
        if (closed) throw error;
        throw new Error((await isAgent) ? await ending : `${FUSE_PROBLEM}\n${stderr}`.trim());
      }),
    close() {
      closed = true;
      channel.close();
    },
  };

  async function waitForExit(graceMs: number): Promise<void> {
    const timer = setTimeout(
      () => child.kill("SIGKILL"),
      Math.min(graceMs + EXIT_TIMEOUT_MS, MAX_DURATION_MS),
    );
    await ending;
    clearTimeout(timer);
  }

  return {
    agent,
    workspace,
    unref: () => unrefChild(child),
    shutDown(graceMs) {
      void agent.send({ type: "shut-down" });
      return waitForExit(graceMs);
    },
    async release(graceMs = 0) {
      agent.close();
      await waitForExit(graceMs);
      if (child.exitCode !== 0 || !(await isAgent)) await cleanUpAfterAgent(workspace);
    },
  };
}
