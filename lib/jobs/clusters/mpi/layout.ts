/** Decides which hosts an MPI job runs on, and how many ranks each gets. */
import type { ClusterRequest } from "../cluster.js";
import { ranksPerNode } from "../linked.js";
import { fill, ranksOnSlots } from "../slots.js";
import { isInAllocation } from "../slurm/allocation.js";
import { planStep, type Step } from "../slurm/step.js";
import { readHostfile, type Slots } from "./hostfile.js";
import type { MpiOptions } from "./options.js";

export interface Layout extends Partial<Pick<Step, "env" | "restoreEnv" | "notices">> {
  /** The number of ranks on each node. */
  nodes: number[];
  /** The hosts that mpirun is given, followed by the spares. Without them, it finds its own. */
  hosts?: readonly string[];
  /** Present if the hosts differ in how many ranks they can take. */
  slots?: Slots;
  /** A file that mpirun has to read itself. */
  hostfile?: string;
}

/** Where mpirun finds hosts by itself: under PBS, LSF, Grid Engine or LoadLeveler, or in a default hostfile. */
const HOST_VARIABLES =
  /^(PBS_NODEFILE|LSB_(MCPU_)?HOSTS|PE_HOSTFILE|LOADL_HOSTFILE|(I_MPI_)?HYDRA_HOST_FILE|\w+_MCA_\w+_default_(hostfile|dash_host))$/;
const HOST_FLAGS = /^--?(H|f|hosts?|(default-)?hostfile|machinefile|rankfile|rf)(=|$)|_default_hostfile$/;

const findsHostsItself = ({ args = [] }: MpiOptions) =>
  args.some((arg) => HOST_FLAGS.test(arg)) ||
  Object.keys(process.env).some((name) => HOST_VARIABLES.test(name));

function onHosts(hosts: readonly string[], request: ClusterRequest): Layout {
  const nodes = ranksPerNode(request);
  if (hosts.length >= nodes.length) return { nodes, hosts };
  throw new RangeError(
    `${request.numProcesses} processes need ${nodes.length} hosts, but the cluster has ${hosts.length}. ` +
      "Add hosts, or raise processesPerNode.",
  );
}

function onHostfile(hostfile: string, request: ClusterRequest): Layout {
  const { stated } = request;
  const slots = readHostfile(hostfile);
  if ("otherLine" in slots) {
    const notice =
      `Only mpirun understands the line "${slots.otherLine}" of ${hostfile}, so the file's slots do not place ` +
      "the ranks. Set processesPerNode to say how many each host gets.";
    return { nodes: ranksPerNode(request), hostfile, notices: stated.processesPerNode ? [] : [notice] };
  }
  const nodes = ranksOnSlots(stated, [...slots.values()], fill, `the hostfile ${hostfile}`);
  return { nodes, hosts: [...slots.keys()], ...(!stated.processesPerNode && { slots }) };
}

/** mpirun reaches the other nodes through an srun of its own, which takes its options from the environment. */
async function inAllocation(request: ClusterRequest): Promise<Layout> {
  const { gres, env, ...step } = await planStep(request);
  return { ...step, env: { ...env, ...(gres && { SLURM_GRES: gres }) } };
}

export async function chooseLayout(options: MpiOptions, request: ClusterRequest): Promise<Layout> {
  const { hosts, hostfile } = options;
  const { numProcesses, stated } = request;
  if (hosts && hostfile) throw new TypeError("An mpi cluster takes hosts or a hostfile, but not both.");
  if (hosts) return onHosts(hosts, request);
  if (hostfile) return onHostfile(hostfile, request);
  if (findsHostsItself(options)) return { nodes: ranksPerNode(request) };
  if (isInAllocation()) return inAllocation(request);
  // A user who asks for several nodes may count on the default hostfile of mpirun's installation.
  if (numProcesses === 1 || stated.processesPerNode || stated.numNodes)
    return { nodes: ranksPerNode(request) };
  const notice = `The mpi cluster has no hosts and no hostfile, so all ${numProcesses} ranks run on this host.`;
  return { nodes: [numProcesses], notices: [notice] };
}
