import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { ENDING_SIGNALS } from "../../support/system/signals.js";
import { resolveFramework } from "../../jobs/frameworks/index.js";
import type { FrameworkWrapper, Place } from "../../jobs/frameworks/wrapper.js";
import type { ClusterOptions } from "../../jobs/clusters/kinds.js";
import { toEnvChanges } from "../../jobs/launcher/environment.js";
import { checkExecArgv, ownHeapFlags } from "../../jobs/launcher/node-flags.js";
import { DEFAULT_ROLE, type JobPlan, newJobId } from "../../jobs/launcher/plan.js";
import { checkOutputs } from "../../jobs/launcher/files/outputs.js";
import { findFile, isNodeFile, type Target } from "../../jobs/launcher/target.js";
import { DEFAULT_SHUTDOWN_TIMEOUT_MS, type EnvChanges } from "../../protocol/messages.js";
import { type Context, Variable } from "../../protocol/rank.js";
import { checked, refuse, secondsToMs } from "../values.js";
import type { RunFlags } from "./flags.js";
import { LogSettings } from "./logs.js";
import { hostTimeoutOf, planNodes } from "./nodes.js";

function findTarget(
  path: string,
  args: string[],
  { module, python, runPath, startMethod }: RunFlags,
): Target {
  if (runPath && startMethod && startMethod !== "spawn") {
    refuse(`--start-method ${startMethod} is not supported: each rank is a fresh process.`);
  }
  if (module && !python) refuse("--module and --no-python cannot be used together.");
  if (module && !runPath) return { kind: "python-module", path, args };
  if (!python && !runPath) return { kind: "program", path, args };
  // Python also runs a folder that has a __main__.py.
  if (!existsSync(resolve(path, "__main__.py"))) findFile(path, ".");
  return {
    kind: isNodeFile(path) ? "node" : "python",
    path: path.startsWith("-") ? `./${path}` : path,
    args,
  };
}

/** The rank sees one GPU, as if it were alone on its host. */
function virtualRankVariables(place: Place): Record<string, string> {
  const { rank, localRank, worldSize, localWorldSize, nodeRank, restartCount } = place;
  const visible = process.env.CUDA_VISIBLE_DEVICES?.split(",");
  const gpu = visible ? visible[localRank]?.trim() : String(localRank);
  if (gpu === undefined) {
    throw new Error(
      `--virtual-local-rank needs a GPU for each rank, but CUDA_VISIBLE_DEVICES has ${visible!.length}.`,
    );
  }
  const device = place.device === "cpu" ? "cpu" : "cuda:0";
  const context: Context = { rank, localRank: 0, worldSize, localWorldSize, nodeRank, restartCount, device };
  return { LOCAL_RANK: "0", CUDA_VISIBLE_DEVICES: gpu, [Variable.context]: JSON.stringify(context) };
}

/** Adds what torchrun does to a command beyond its variables. */
function withTorchrunExtras(framework: FrameworkWrapper, flags: RunFlags): FrameworkWrapper {
  return {
    ...framework,
    command(place, entry) {
      const { argv, env } = framework.command(place, entry);
      return {
        argv: argv.map((word) => word.replaceAll("${local_rank}", String(place.localRank))),
        env: { ...env, ...(flags.virtualLocalRank && virtualRankVariables(place)) },
      };
    },
  };
}

function shutdownTimeoutMs({ shutdownTimeout }: RunFlags): number {
  const inherited = process.env.TORCH_ELASTIC_SHUTDOWN_TIMEOUT;
  try {
    return shutdownTimeout ?? (inherited ? secondsToMs(inherited) : DEFAULT_SHUTDOWN_TIMEOUT_MS);
  } catch {
    return refuse(`TORCH_ELASTIC_SHUTDOWN_TIMEOUT is "${inherited}", but must be a number of seconds.`);
  }
}

function envOf({ env = [] }: RunFlags): EnvChanges {
  const pairs = env.map(
    (pair) => /^([^=]+)=(.*)$/s.exec(pair)?.slice(1) ?? refuse(`--env takes NAME=VALUE, but got "${pair}".`),
  );
  return checked(() => toEnvChanges("--env", Object.fromEntries(pairs)));
}

function execArgvOf(
  { execArgv, inspect, inspectBrk, cpuProf }: RunFlags,
  { kind }: Target,
): string[] | undefined {
  const switches = [inspectBrk ? "--inspect-brk" : inspect && "--inspect", cpuProf && "--cpu-prof"];
  const flags = [...switches.filter((flag) => typeof flag === "string"), ...(execArgv ?? [])];
  if (flags.length === 0) return undefined;
  if (kind.startsWith("python")) refuse(`${flags[0]} is a flag of Node's, but the ranks run Python.`);
  checked(() => checkExecArgv("--exec-argv", flags));
  return [...ownHeapFlags(), ...flags];
}

/** `cluster` is what `readCluster` made of the flags. */
export async function planRun(
  file: string,
  args: string[],
  flags: RunFlags,
  cluster: ClusterOptions | undefined,
): Promise<{ plan: JobPlan; logs: LogSettings }> {
  const { role = DEFAULT_ROLE, maxRestarts = 0, storagePath, signalsToHandle = ENDING_SIGNALS } = flags;
  const target = findTarget(file, args, flags);
  const missing = flags.files?.find((path) => !existsSync(path));
  if (missing !== undefined) refuse(`--files names ${missing}, which does not exist.`);
  const framework = withTorchrunExtras(resolveFramework(flags.framework), flags);
  const [env, execArgv] = [envOf(flags), execArgvOf(flags, target)];
  const nodes = await planNodes(flags, framework, cluster);
  const logs = new LogSettings(flags, nodes.runId, role);
  const plan: JobPlan = {
    ...nodes,
    id: newJobId(),
    name: flags.name,
    target,
    framework,
    files: flags.files,
    outputs: checked(() => checkOutputs(flags.outputs, process.cwd())),
    host: {
      cwd: process.cwd(),
      env: {
        ...env,
        TORCHELASTIC_SIGNALS_TO_HANDLE: signalsToHandle.join(","),
        [Variable.fastPython]: flags.fastPython ? "1" : null,
      },
      shutdownTimeoutMs: shutdownTimeoutMs(flags),
      logFolder: logs.folder,
      storagePath: storagePath || undefined,
      checkpointConfig: flags.checkpointConfig,
      hostTimeoutMs: hostTimeoutOf(flags),
      sharesStorage: nodes.follow !== undefined,
    },
    records: flags.logDir && logs.folder ? [{ folder: logs.folder }] : [],
    role,
    maxRestarts,
    isElastic: flags.nnodes?.min !== flags.nnodes?.max,
    standbyRanks: flags.standbyRanks,
    useGpu: flags.useGpu,
    timeoutMs: flags.timeout,
    execArgv,
    // Slurm has set cores aside for the ranks, and they share those out.
    threadsPerRank: flags.cluster === "slurm" ? undefined : 1,
    signals: [],
    allResults: false,
    outputTargets: logs.outputTargets,
    prefix: logs.prefix,
  };
  return { plan, logs };
}
