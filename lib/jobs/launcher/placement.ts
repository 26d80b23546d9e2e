import { join } from "node:path";
import type { Host } from "../clusters/cluster.js";
import { rolesOf } from "../frameworks/roles.js";
import type { Command, Entry, FrameworkWrapper, Place, Role } from "../frameworks/wrapper.js";
import type { Assignment, HostInfo, Member, ProcessSpec } from "../../protocol/messages.js";
import { type Context, Variable } from "../../protocol/rank.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { chooseStoreServer } from "./agent-store.js";
import { entryOn, runsNode } from "./entry.js";
import { toEnvChanges } from "./environment.js";
import { FRAMEWORK_FOLDER, resultFile } from "./files/paths.js";
import type { JobPlan } from "./plan.js";

/** A host whose agent has answered. */
export interface ReadyHost extends Host {
  info: HostInfo;
}

/** What placing ranks needs to know of a host. */
type PlacedHost = Member & Pick<Host, "slot" | "networkInterface">;

type Notify = (message: string) => void;

/** A process's role, and where it runs. */
interface RankRole {
  host: PlacedHost;
  role: Role;
  roleRank: number;
}

/** Gives each rank its role and its host, in rank order. */
function assignRanks(plan: JobPlan, hosts: PlacedHost[]): RankRole[] {
  const hostOf = hosts.flatMap((host) => Array<PlacedHost>(host.numProcesses).fill(host));
  const roles = rolesOf(plan.framework, hostOf.length) ?? [{ name: plan.role, count: hostOf.length }];
  return roles
    .flatMap((role) => Array.from({ length: role.count }, (_, roleRank) => ({ role, roleRank })))
    .map((each, rank) => ({ ...each, host: hostOf[rank]! }));
}

const ranksOnNode = ({ numProcesses, slot }: PlacedHost) => slot?.localWorldSize ?? numProcesses;

/** Why some rank cannot have a GPU of its own, if that is so. */
function gpuShortage(host: PlacedHost, entry: Entry, rankRoles: RankRole[]): string | undefined {
  const { name, info } = host;
  const numProcesses =
    ranksOnNode(host) - rankRoles.filter((each) => each.host === host && each.role.cpuOnly).length;
  if (numProcesses === 0) return undefined;
  if (info.gpus.length < numProcesses) {
    const found = `${name} has ${info.gpus.length} within CUDA_VISIBLE_DEVICES`;
    return `each rank needs a GPU and ${found}, for ${numProcesses}. Start fewer processes`;
  }
  if (entry.kind === "node" && !info.addonHasCuda) {
    return `the addon on ${name} is not built for CUDA. Run "torch-distributor setup --cuda" there`;
  }
  return undefined;
}

function usesGpus(plan: JobPlan, hosts: PlacedHost[], rankRoles: RankRole[], notify?: Notify): boolean {
  const shortage = hosts.map((host) => gpuShortage(host, entryOn(host.info, plan), rankRoles)).find(Boolean);
  if (plan.useGpu && shortage) throw new Error(`useGpu is true, but ${shortage}, or set useGpu to false.`);
  if (plan.useGpu === undefined && shortage && hosts.some(({ info }) => info.gpus.length > 0))
    notify?.(
      `The job has GPUs, but every rank's device is "cpu", because ${shortage}. If you mean to use the CPU, set useGpu to false (--no-use-gpu).`,
    );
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

function nodeEnv(argv: readonly string[], host: HostInfo): Record<string, string> {
  return host.nodePreload && runsNode(argv, host) ? { LD_PRELOAD: host.nodePreload } : {};
}

/** A standby runs the command ahead of time, so no other program, such as a wrapper's shell, may come before Python. */
function getsStandby(plan: JobPlan, restartCount: number, entry: Entry, argv: readonly string[]): boolean {
  const { standbyRanks = false, isElastic = false, maxRestarts, framework } = plan;
  // An MPI job's agents do not outlast its attempt.
  const mayStartAgain = (isElastic || restartCount < maxRestarts) && !framework.needsMpi;
  return standbyRanks && mayStartAgain && entry.kind === "python" && argv[0] === entry.argv[0];
}

function envDefaults(plan: JobPlan, host: PlacedHost): Record<string, string> {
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

/** The processes that each host is to start in one attempt. In the first, `notify` hears if GPUs go unused. */
export function placeRanks(
  plan: JobPlan,
  { attempt, restartCount, members: hosts, ports }: Omit<Assignment, "members"> & { members: PlacedHost[] },
  notify?: Notify,
): ProcessSpec[][] {
  const { runId, maxRestarts } = plan;
  const rankRoles = assignRanks(plan, hosts);
  const peers = rankRoles.map(({ host, role }, rank) => ({
    role: role.name,
    rank,
    address: host.address,
    ...(plan.framework.needsPorts && { port: ports.ranks[rank] }),
  }));
  const job = {
    runId,
    maxRestarts,
    peers,
    numNodes: new Set(hosts.map(({ slot }, index) => slot?.nodeRank ?? index)).size,
    masterAddr: hosts[0]!.address,
    masterPort: ports.master,
  };
  const onGpus = usesGpus(plan, hosts, rankRoles, attempt === 0 ? notify : undefined);

  let nextRank = 0;
  const specs = hosts.map((host, nodeRank) => {
    let nextGpu = host.slot?.localRank ?? 0;
    return Array.from({ length: host.numProcesses }, (_, localRank): ProcessSpec => {
      const rank = nextRank++;
      const { role, roleRank } = rankRoles[rank]!;
      const context: Context = {
        rank,
        localRank,
        worldSize: peers.length,
        localWorldSize: host.numProcesses,
        nodeRank,
        ...host.slot,
        restartCount,
        device: onGpus && !role.cpuOnly ? `cuda:${nextGpu++}` : "cpu",
      };
      const folder = join(host.info.workspace, FRAMEWORK_FOLDER);
      const place = { ...context, ...job, role: role.name, roleRank, folder };
      const entry = entryOn(host.info, plan, context);
      const { argv, env } = askWrapper(plan.framework, place, entry);
      const wantsResult = plan.target.kind === "call" && !role.isService && (plan.allResults || rank === 0);
      return {
        rank,
        localRank,
        argv,
        env: {
          [Variable.context]: JSON.stringify(context),
          [Variable.reuse]: plan.pool && plan.target.kind === "call" ? "1" : null,
          [Variable.standby]: getsStandby(plan, restartCount, entry, argv) ? "gets-one" : null,
          ...nodeEnv(argv, host.info),
          ...env,
        },
        envDefaults: envDefaults(plan, host),
        outputs: {
          stdout: plan.outputTargets(localRank, "stdout"),
          stderr: plan.outputTargets(localRank, "stderr"),
        },
        resultFile: wantsResult ? resultFile(host.info, attempt, rank) : undefined,
        isService: role.isService,
      };
    });
  });

  const allNode = specs.every((onHost, node) =>
    onHost.every(({ argv }) => runsNode(argv, hosts[node]!.info)),
  );
  for (const spec of specs.flat()) spec.env[Variable.allNode] = allNode ? "1" : null;
  chooseStoreServer(plan, specs.flat(), job.masterAddr, job.masterPort);
  return specs;
}
