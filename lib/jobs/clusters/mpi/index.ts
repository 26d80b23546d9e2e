import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { Variable } from "../../../protocol/rank.js";
import type { Cluster, ClusterRequest, LostHost } from "../cluster.js";
import { agentCommand, type Engine } from "../submitted/engine.js";
import { engineCluster } from "../submitted/index.js";
import { sumOf } from "../slots.js";
import { chooseLayout, type Layout } from "./layout.js";
import type { MpiOptions } from "./options.js";

/** A framework that links to MPI needs the mpirun of that very MPI, which a conda environment has beside its Python. */
function defaultProgram({ framework, pythonPath }: ClusterRequest): string {
  const beside = framework.needsMpi && pythonPath?.includes("/") && join(dirname(pythonPath), "mpirun");
  return beside && existsSync(beside) ? beside : "mpirun";
}

async function isMpich(program: string): Promise<boolean> {
  const { stdout } = await promisify(execFile)(program, ["--version"]).catch(() => ({ stdout: "" }));
  return /HYDRA|Intel\(R\) MPI/.test(stdout);
}

/** `host:2` makes mpirun start that many processes there. */
const withCounts = (hosts: readonly string[], nodes: number[]) =>
  hosts.map((host, node) => `${host}:${nodes[node]}`);

function openMpiPlacement({ hosts, hostfile, nodes, slots }: Layout, agentPerRank?: boolean): string[] {
  if (slots && agentPerRank) return ["--host", withCounts(hosts!, nodes).join(","), "--map-by", "slot"];
  return [
    ...(hosts ? ["--host", hosts.join(",")] : []),
    ...(hostfile ? ["--hostfile", hostfile] : []),
    "--map-by",
    // Any other mapping puts the driver's own host first, which would give it another host's slots.
    slots ? "seq" : `ppr:${agentPerRank ? nodes[0] : 1}:node`,
  ];
}

function openMpiFlags(layout: Layout, agentPerRank?: boolean): string[] {
  return [
    ...openMpiPlacement(layout, agentPerRank),
    "--bind-to",
    "none",
    // Only the variable's name is on the command line.
    "-x",
    Variable.invitation,
    ...(agentPerRank ? ["--oversubscribe", "-x", Variable.mpiProcess] : []),
    ...(process.getuid?.() === 0 ? ["--allow-run-as-root"] : []),
  ];
}

/** MPICH passes on the whole environment. */
function mpichFlags({ hosts, hostfile, nodes, slots }: Layout, agentPerRank?: boolean): string[] {
  if (slots && agentPerRank) return ["-hosts", withCounts(hosts!, nodes).join(",")];
  return [
    ...(hosts ? ["-hosts", hosts.join(",")] : []),
    ...(hostfile ? ["-f", hostfile] : []),
    "-ppn",
    `${agentPerRank ? nodes[0] : 1}`,
  ];
}

/** A host knows itself by a name that may have a domain where the user's has none, or the other way round. */
const goesBy = ({ name, address }: LostHost, given: string) =>
  given === address || `${name}.`.startsWith(`${given}.`) || given.startsWith(`${name}.`);

/** The hosts of one submission: a lost one gives way to the next that can take its ranks, if there are enough. */
function hostsWithout({ hosts, nodes, slots }: Layout, lost: readonly LostHost[]): string[] | undefined {
  const free = hosts?.filter((host) => !lost.some((each) => goesBy(each, host))) ?? [];
  const chosen = nodes.flatMap((ranks) => {
    const index = free.findIndex((host) => (slots?.get(host) ?? ranks) >= ranks);
    return index === -1 ? [] : free.splice(index, 1);
  });
  // mpirun connects to every host that it is given, so a spare that is down would fail the job.
  return chosen.length === nodes.length ? chosen : hosts?.slice(0, nodes.length);
}

/** mpirun follows ssh's one line, which names the host, with a page of guesses. */
const SSH_ERROR = /^ssh: |: Permission denied \(|^Host key verification failed/;

export default async function mpiCluster(options: MpiOptions, request: ClusterRequest): Promise<Cluster> {
  const { program = defaultProgram(request), args = [] } = options;
  const layout = await chooseLayout(options, request);
  const { nodes } = layout;
  const agentPerRank = request.framework.needsMpi;
  const agents = agentPerRank ? Array<number>(sumOf(nodes)).fill(1) : nodes;
  const flagsFor = (await isMpich(program)) ? mpichFlags : openMpiFlags;
  const commandWithout = (lost: readonly LostHost[]): Engine["command"] => [
    program,
    "-np",
    `${agents.length}`,
    "-wdir",
    "/",
    ...flagsFor({ ...layout, hosts: hostsWithout(layout, lost) }, agentPerRank),
    ...args,
    ...(layout.restoreEnv ?? []),
    ...agentCommand(options, request),
  ];
  return engineCluster(
    {
      command: commandWithout([]),
      commandWithout,
      env: layout.env,
      notices: layout.notices,
      agentPerRank,
      variables: ["OMPI_COMM_WORLD_RANK", "PMI_RANK"],
      assignmentOf({ OMPI_COMM_WORLD_RANK, PMI_RANK }) {
        const index = Number(OMPI_COMM_WORLD_RANK ?? PMI_RANK);
        return { index, numAgents: agents.length, numProcesses: agents[index]! };
      },
      causeIn(line) {
        if (SSH_ERROR.test(line)) return line.trim();
        if (!/^\s*PPR: /.test(line)) return undefined;
        return `The job needs ${nodes.length} hosts, and mpirun knows of fewer. Give the cluster hosts or a hostfile, or raise processesPerNode.`;
      },
    },
    options,
    request,
  );
}
