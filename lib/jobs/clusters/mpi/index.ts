import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { Variable } from "../../../protocol/rank.js";
import type { Cluster, ClusterRequest, LostHost } from "../cluster.js";
import { agentCommand, type Engine } from "../submitted/engine.js";
import { engineCluster } from "../submitted/index.js";
import { ranksPerNode } from "../linked.js";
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

function openMpiFlags({ hosts, hostfile }: MpiOptions, perNode: number, agentPerRank?: boolean): string[] {
  return [
    ...(hosts ? ["--host", hosts.join(",")] : []),
    ...(hostfile ? ["--hostfile", hostfile] : []),
    "--map-by",
    `ppr:${perNode}:node`,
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
function mpichFlags({ hosts, hostfile }: MpiOptions, perNode: number): string[] {
  return [
    ...(hosts ? ["-hosts", hosts.join(",")] : []),
    ...(hostfile ? ["-f", hostfile] : []),
    "-ppn",
    `${perNode}`,
  ];
}

/** A host knows itself by a name that may have a domain where the user's has none, or the other way round. */
const goesBy = ({ name, address }: LostHost, given: string) =>
  given === address || `${name}.`.startsWith(`${given}.`) || given.startsWith(`${name}.`);

export default async function mpiCluster(options: MpiOptions, request: ClusterRequest): Promise<Cluster> {
  const { hosts, hostfile, program = defaultProgram(request), args = [] } = options;
  const nodes = ranksPerNode(request);
  if (hosts && hostfile) throw new TypeError("An mpi cluster takes hosts or a hostfile, but not both.");
  if (hosts && hosts.length < nodes.length) {
    throw new RangeError(
      `${request.numProcesses} processes need ${nodes.length} hosts, but the cluster has ${hosts.length}. ` +
        "Add hosts, or raise processesPerNode.",
    );
  }

  const agentPerRank = request.framework.needsMpi;
  const agents = agentPerRank ? Array<number>(request.numProcesses).fill(1) : nodes;
  const flagsFor = (await isMpich(program)) ? mpichFlags : openMpiFlags;
  const commandOn = (hosts?: readonly string[]): Engine["command"] => [
    program,
    "-np",
    `${agents.length}`,
    "-wdir",
    "/",
    ...flagsFor({ ...options, hosts }, agentPerRank ? nodes[0]! : 1, agentPerRank),
    ...args,
    ...agentCommand(options, request),
  ];
  return engineCluster(
    {
      // mpirun connects to every host that it is given, so a spare that is down would fail the job.
      command: commandOn(hosts?.slice(0, nodes.length)),
      commandWithout(lost) {
        const others = hosts?.filter((host) => !lost.some((each) => goesBy(each, host))) ?? [];
        return commandOn((others.length >= nodes.length ? others : hosts)?.slice(0, nodes.length));
      },
      agentPerRank,
      variables: ["OMPI_COMM_WORLD_RANK", "PMI_RANK"],
      assignmentOf({ OMPI_COMM_WORLD_RANK, PMI_RANK }) {
        const index = Number(OMPI_COMM_WORLD_RANK ?? PMI_RANK);
        return { index, numAgents: agents.length, numProcesses: agents[index]! };
      },
    },
    options,
    request,
  );
}
