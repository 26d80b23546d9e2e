import { randomUUID } from "node:crypto";
import { countCpus, findGpus } from "../../support/system/hardware.js";
import { chooseCluster } from "../../jobs/clusters/choose.js";
import type { ClusterOptions } from "../../jobs/clusters/kinds.js";
import { localCluster } from "../../jobs/clusters/local.js";
import { LOOPBACK } from "../../support/system/addresses.js";
import type { FrameworkWrapper } from "../../jobs/frameworks/wrapper.js";
import { type JobPlan, MAX_PROCESSES } from "../../jobs/launcher/plan.js";
import { DEFAULT_HOST_TIMEOUT_MS } from "../../protocol/messages.js";
import { refuse } from "../values.js";
import type { RunFlags } from "./flags.js";

type Nodes = Pick<JobPlan, "cluster" | "follow" | "masterPort" | "runId">;

const DEFAULT_PORTS = { static: 29500, c10d: 29400 };
const DEFAULT_TIMEOUTS_MS = { static: 900_000, c10d: 600_000 };

const DEFAULT_LAST_CALL_MS = 30_000;
const ONE_NODE = { min: 1, max: 1 };

export const hostTimeoutOf = (flags: RunFlags): number | undefined =>
  flags.hostTimeout ?? flags.rdzvConf?.hostTimeoutMs;

async function countProcesses({ nprocPerNode = 1 }: RunFlags): Promise<number> {
  if (typeof nprocPerNode === "number") return nprocPerNode;
  const gpus = nprocPerNode === "cpu" ? 0 : (await findGpus(process.env)).length;
  if (nprocPerNode === "gpu" && gpus === 0) refuse("--nproc-per-node is gpu, but no GPU is visible.");
  return gpus || countCpus();
}

/** Where the ranks run and how they meet, by torchrun's rules for its rendezvous flags. */
async function torchrunNodes(flags: RunFlags): Promise<Nodes> {
  const { min, max: nnodes } = flags.nnodes ?? ONE_NODE;
  const { nodeRank = 0, rdzvBackend = "static", rdzvId = "none", localAddr } = flags;
  const endpoint = flags.rdzvEndpoint || undefined;
  const local = { numProcesses: await countProcesses(flags), inheritStdin: true };
  const isStatic = rdzvBackend === "static";

  if (flags.standalone && min > 1) refuse(`--standalone is for one node, but --nnodes is ${min}.`);
  if (flags.standalone || (nnodes === 1 && isStatic && !endpoint && flags.masterPort === undefined)) {
    return { cluster: localCluster({ ...local, address: localAddr }), runId: randomUUID() };
  }
  if (isStatic && nodeRank >= nnodes)
    refuse(`--node-rank is ${nodeRank}, but must be below --nnodes, ${nnodes}.`);
  if (!isStatic && nnodes === 1)
    return { cluster: localCluster({ ...local, address: localAddr }), runId: rdzvId };
  if (!isStatic && !endpoint) refuse("--rdzv-backend c10d needs --rdzv-endpoint HOST:PORT.");

  const host = endpoint?.host ?? (flags.masterAddr || LOOPBACK);
  const port = (endpoint ? endpoint.port : flags.masterPort) ?? DEFAULT_PORTS[rdzvBackend];
  if (nnodes === 1)
    return { cluster: localCluster({ ...local, address: host }), masterPort: port, runId: rdzvId };
  if (port === 0) refuse("The port cannot be 0 with several nodes, for the others could not know it.");

  // Given only an endpoint, every node of torchrun's would take itself for node 0, and wait in vain.
  const byArrival = !isStatic || (endpoint && flags.nodeRank === undefined && !flags.rdzvBackend);
  const { planNode } = await import("../../jobs/clusters/torchrun/index.js");
  const { Follower } = await import("../../jobs/launcher/follower.js");
  const { cluster, join } = await planNode({
    numProcesses: local.numProcesses,
    minNodes: min,
    maxNodes: nnodes,
    lastCallMs: flags.rdzvConf?.lastCallMs ?? DEFAULT_LAST_CALL_MS,
    hostTimeoutMs: hostTimeoutOf(flags) ?? DEFAULT_HOST_TIMEOUT_MS,
    host,
    port,
    nodeRank: byArrival ? undefined : nodeRank,
    isHost: flags.rdzvConf?.isHost,
    localAddress: localAddr,
    timeoutMs: flags.rdzvConf?.timeoutMs ?? DEFAULT_TIMEOUTS_MS[rdzvBackend],
    terms: {
      nnodes: min === nnodes ? min : `${min}:${nnodes}`,
      "rdzv-id": rdzvId,
      "rdzv-backend": rdzvBackend,
      "max-restarts": flags.maxRestarts ?? 0,
    },
  });
  const follow: Nodes["follow"] = join && ((plan, emit) => new Follower(plan, emit, join));
  // An elastic job's port stays open for late nodes, so its store takes a free one.
  return { cluster, follow, masterPort: min === nnodes ? port : undefined, runId: rdzvId };
}

/** Nodes that an engine starts. With no `cluster`, that is mpirun on this host. */
async function engineNodes(
  flags: RunFlags,
  framework: FrameworkWrapper,
  cluster?: ClusterOptions,
): Promise<Nodes> {
  const { min, max: nnodes } = flags.nnodes ?? ONE_NODE;
  if (min < nnodes)
    refuse("--nnodes MIN:MAX is for nodes that each run this command. An engine starts a fixed number.");
  const { nprocPerNode = 1, masterPort, shutdownTimeout: shutdownTimeoutMs, rdzvId = randomUUID() } = flags;
  if (cluster && typeof nprocPerNode !== "number")
    refuse(
      `--nproc-per-node ${nprocPerNode} would count this host's devices. With --cluster, give a number.`,
    );
  if (!cluster && nnodes > 1)
    refuse(`${framework.name} on several nodes needs --cluster mpi or --cluster slurm.`);
  const processesPerNode = await countProcesses(flags);
  const numProcesses = nnodes * processesPerNode;
  if (numProcesses > MAX_PROCESSES)
    refuse(`A job may have ${MAX_PROCESSES} ranks, but this has ${numProcesses}.`);
  return {
    cluster: chooseCluster({
      cluster,
      framework,
      numProcesses,
      processesPerNode,
      useGpu: flags.useGpu,
      stated: {
        numNodes: flags.nnodes?.max,
        processesPerNode: flags.nprocPerNode ? processesPerNode : undefined,
      },
      shutdownTimeoutMs,
      hostTimeoutMs: hostTimeoutOf(flags),
    }),
    masterPort,
    runId: rdzvId,
  };
}

export async function planNodes(
  flags: RunFlags,
  framework: FrameworkWrapper,
  cluster?: ClusterOptions,
): Promise<Nodes> {
  if (cluster || framework.needsMpi) return engineNodes(flags, framework, cluster);
  if (flags.dryRun) refuse("--dry-run needs --cluster, for nothing else is submitted.");
  return torchrunNodes(flags);
}
