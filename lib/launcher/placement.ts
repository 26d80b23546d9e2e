import type { Host } from "../clusters/cluster.js";
import type { Command, Entry, FrameworkWrapper, Place } from "../frameworks/wrapper.js";
import type { HostInfo, ProcessSpec } from "../protocol/messages.js";
import { type Context, Variable } from "../protocol/rank.js";
import { invalidArgument } from "../validation/arguments.js";
import { entryOn, runsNode } from "./entry.js";
import { toEnvChanges } from "./environment.js";
import { resultFile } from "./host-paths.js";
import type { JobPlan } from "./plan.js";

/** A host whose agent has answered. */
export interface ReadyHost extends Host {
  info: HostInfo;
}

const ranksOnNode = ({ numProcesses, slot }: Host) => slot?.localWorldSize ?? numProcesses;

/** Why some rank cannot have a GPU of its own, if that is so. */
function gpuShortage(host: ReadyHost, entry: Entry): string | undefined {
  const { name, info } = host;
  const numProcesses = ranksOnNode(host);
  if (info.gpus.length < numProcesses) {
    const found = `${name} has ${info.gpus.length} within CUDA_VISIBLE_DEVICES`;
    return `each rank needs a GPU and ${found}, for ${numProcesses}. Start fewer processes`;
  }
  if (entry.kind === "node" && !info.addonHasCuda) {
    return `the addon on ${name} is not built for CUDA. Run "torch-distributor setup --cuda" there`;
  }
  return undefined;
}

function usesGpus(plan: JobPlan, hosts: ReadyHost[]): boolean {
  const shortage = hosts.map((host) => gpuShortage(host, entryOn(host.info, plan))).find(Boolean);
  if (plan.useGpu && shortage) throw new Error(`useGpu is true, but ${shortage}, or set useGpu to false.`);
  return plan.useGpu ?? !shortage;
}

function askWrapper(
  framework: FrameworkWrapper,
  place: Place,
  entry: Entry,
): Pick<ProcessSpec, "argv" | "env"> {
  const { argv, env = {} } = (framework.command(place, entry) as Command | undefined) ?? {};
  const source = `the framework wrapper "${framework.name}"`;
  const isWord = (word: unknown) => typeof word === "string" && !word.includes("\0");
  if (!Array.isArray(argv) || !argv[0] || !argv.every(isWord)) {
    throw invalidArgument(`the argv from ${source}`, "an array of strings that starts with a program", argv);
  }
  return { argv: [...(argv as string[])], env: toEnvChanges(`the env from ${source}`, env) };
}

function envDefaults(plan: JobPlan, host: ReadyHost): Record<string, string> {
  const { networkInterface, info } = host;
  const numProcesses = ranksOnNode(host);
  const threads = plan.threadsPerRank ?? Math.max(1, Math.floor(info.cpus / numProcesses));
  return {
    TORCH_NCCL_ASYNC_ERROR_HANDLING: "1",
    ...(numProcesses > 1 && { OMP_NUM_THREADS: String(threads) }),
    // Left to itself, Gloo offers its peers whatever the host's name resolves to, which is often loopback.
    ...(networkInterface && { GLOO_SOCKET_IFNAME: networkInterface }),
  };
}

/** The processes that each host is to start in one attempt. */
export function placeRanks(
  plan: JobPlan,
  hosts: ReadyHost[],
  restartCount: number,
  masterPort: number,
): ProcessSpec[][] {
  const { role, runId, maxRestarts } = plan;
  const peers = hosts
    .flatMap(({ address, numProcesses }) => Array<string>(numProcesses).fill(address))
    .map((address, rank) => ({ role, rank, address }));
  const job = {
    role,
    runId,
    maxRestarts,
    peers,
    numNodes: new Set(hosts.map(({ slot }, index) => slot?.nodeRank ?? index)).size,
    masterAddr: hosts[0]!.address,
    masterPort,
  };
  const onGpus = usesGpus(plan, hosts);

  let nextRank = 0;
  const specs = hosts.map((host, nodeRank) =>
    Array.from({ length: host.numProcesses }, (_, localRank): ProcessSpec => {
      const rank = nextRank++;
      const context: Context = {
        rank,
        localRank,
        worldSize: peers.length,
        localWorldSize: host.numProcesses,
        nodeRank,
        ...host.slot,
        restartCount,
        device: onGpus ? `cuda:${host.slot?.localRank ?? localRank}` : "cpu",
      };
      const { argv, env } = askWrapper(plan.framework, { ...context, ...job }, entryOn(host.info, plan));
      const wantsResult = plan.target.kind === "call" && (plan.allResults || rank === 0);
      return {
        rank,
        localRank,
        argv,
        env: { [Variable.context]: JSON.stringify(context), ...env },
        envDefaults: envDefaults(plan, host),
        routes: { stdout: plan.route(localRank, "stdout"), stderr: plan.route(localRank, "stderr") },
        resultFile: wantsResult ? resultFile(host.info, restartCount, rank) : undefined,
      };
    }),
  );

  const allNode = specs.every((onHost, node) =>
    onHost.every(({ argv }) => runsNode(argv, hosts[node]!.info)),
  );
  for (const spec of specs.flat()) spec.env[Variable.allNode] = allNode ? "1" : null;
  return specs;
}
