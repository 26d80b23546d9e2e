import { join } from "node:path";
import { ERROR_PREFIX } from "../../hosts/invitation.js";
import { packageRoot } from "../../../support/system/package.js";
import type { ClusterRequest, LostHost, Verdict } from "../cluster.js";
import type { EngineOptions } from "./options.js";

/** An agent's place among those that the engine started. */
export interface Assignment {
  index: number;
  numAgents: number;
  numProcesses: number;
  /** The engine's name for the host. The default is the host's own. */
  name?: string;
}

/** A command that runs `agentCommand` on each host of a job, and hands its own environment on to it. */
export interface Engine {
  command: [program: string, ...args: string[]];
  /** Changes to the driver's environment, for the command. */
  env?: NodeJS.ProcessEnv;
  /** What the user is to hear before the command starts. */
  notices?: readonly string[];
  /** Each agent stands in for one MPI process, and runs one rank. */
  agentPerRank?: boolean;
  /** The variables by which the engine tells an agent its place. */
  variables: string[];
  assignmentOf(variables: Record<string, string>): Assignment;
  /** For each line that the command prints before all agents have joined: what the user should hear of it. */
  noticeIn?(line: string): string | undefined;
  /** For each such line: why the job cannot start, if the line tells and the command's last lines might not. */
  causeIn?(line: string): string | undefined;
  /** For an engine whose command goes on without an agent that has died. */
  saysAgentDied?(line: string): boolean;
  /** For each line that the command prints while the job runs: whether it says why the engine is ending the job. */
  verdictIn?(line: string): Verdict | undefined;
  /** The same command, on none of these hosts if it can be. */
  commandWithout?(hosts: readonly LostHost[]): Engine["command"];
}

const FIND_AGENT = [
  'node=$(command -v "$0" || echo node)',
  '[ -f "$1" ] && exec "$node" "$@"',
  'command -v torch-distributor >/dev/null && shift && exec torch-distributor "$@"',
  `echo "${ERROR_PREFIX}$(uname -n) has neither $1 nor torch-distributor on its PATH. Install it, or set packagePath." >&2`,
  "exit 127",
].join("; ");

/** Starts an agent on a host, with Node and this package from where the driver has them, or else from the PATH. */
export function agentCommand(
  { packagePath = packageRoot }: EngineOptions,
  { nodePath = process.execPath }: ClusterRequest,
): string[] {
  return [
    "/bin/sh",
    "-c",
    FIND_AGENT,
    process.versions.electron && nodePath === process.execPath ? "node" : nodePath,
    join(packagePath, "dist/cli/main.js"),
    "agent",
  ];
}
