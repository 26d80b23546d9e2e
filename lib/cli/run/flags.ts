import { Option } from "commander";
import { CLUSTER_KINDS, type ClusterKind } from "../../jobs/clusters/kinds.js";
import { type FrameworkName, FRAMEWORK_NAMES } from "../../jobs/frameworks/index.js";
import { checkJobName } from "../../jobs/launcher/options.js";
import type { CheckpointConfig } from "../../protocol/messages.js";
import {
  checked,
  integer,
  localPath,
  only,
  port,
  refuse,
  repeatable,
  secondsToMs,
  withoutBrackets,
} from "../values.js";
import * as read from "./values.js";

export interface RunFlags {
  nnodes?: read.NodeRange;
  nprocPerNode?: number | "auto" | "cpu" | "gpu";
  nodeRank?: number;
  masterAddr?: string;
  masterPort?: number;
  standalone?: boolean;
  rdzvBackend?: "static" | "c10d";
  rdzvEndpoint?: read.Endpoint | false;
  rdzvId?: string;
  rdzvConf?: read.RendezvousConfig;
  localAddr?: string;
  module?: boolean;
  /** False after --no-python. */
  python: boolean;
  runPath?: boolean;
  fastPython?: boolean;
  startMethod?: string;
  role?: string;
  virtualLocalRank?: boolean;
  framework?: FrameworkName;
  cluster?: ClusterKind;
  clusterOption?: string[];
  clusterConfig?: string;
  files?: string[];
  outputs?: string[];
  dryRun?: boolean;
  env?: string[];
  useGpu?: boolean;
  detach?: boolean;
  name?: string;
  execArgv?: string[];
  inspect?: boolean;
  inspectBrk?: boolean;
  cpuProf?: boolean;
  maxRestarts?: number;
  standbyRanks?: boolean;
  storagePath?: string;
  checkpointConfig?: CheckpointConfig;
  /** These three in milliseconds. */
  timeout?: number;
  hostTimeout?: number;
  shutdownTimeout?: number;
  signalsToHandle?: NodeJS.Signals[];
  logDir?: string;
  redirects?: read.StreamChoice;
  tee?: read.StreamChoice;
  localRanksFilter?: number[];
  duplicateStdoutFilters?: string[];
  duplicateStderrFilters?: string[];
}

/** A flag whose default comes from torchrun's PET_ variable for it. */
function flag(spelling: string, help: string, parse?: (text: string) => unknown): Option {
  const option = new Option(spelling, help);
  const variable = `PET_${option.name().toUpperCase().replaceAll("-", "_")}`;
  const value = process.env[variable]?.trim();
  // To commander any value turns a switch on, even 0.
  if (value && (option.required || !/^(0|false)$/i.test(value))) option.env(variable);
  return parse ? option.argParser((text) => parse(text)) : option;
}

const unsupported = (spelling: string, advice: string) =>
  new Option(spelling).argParser(() => refuse(advice)).hideHelp();

/** The flags of `run`, under their headings in the help. */
export function runFlags(): Record<string, Option[]> {
  return {
    "What to run:": [
      flag(
        "--nproc-per-node <count>",
        "ranks on this node: a number, auto, cpu or gpu (default: 1)",
        read.processCount,
      ),
      flag("-m, --module", "FILE is a Python module, as with python -m"),
      flag("--no-python", "FILE is a program that runs by itself"),
      flag("--run-path", "FILE is a Python script, whatever --no-python says"),
      flag("--fast-python", "give Python our matrix kernels, and shared memory in place of Gloo"),
      repeatable("--env <name=value>", "a variable for the ranks"),
      flag("--use-gpu", "fail unless each rank can have a GPU (default: use GPUs if each can)"),
      new Option("--no-use-gpu", "give each rank the CPU as its device"),
      flag("--role <name>", "the ranks' ROLE_NAME (default: default)"),
      flag("--virtual-local-rank", "give each rank LOCAL_RANK=0, and only its own GPU"),
      flag("--framework <name>", "the framework wrapper (default: pytorch)").choices(FRAMEWORK_NAMES),
      flag("--start-method <method>", "", only("spawn", "fork", "forkserver")).hideHelp(),
      unsupported("--numa-binding <mode>", "NUMA binding is not supported. Use --no-python numactl."),
    ],
    "Several nodes:": [
      flag(
        "--nnodes <count>",
        "nodes in all, each running this command, or MIN:MAX (default: 1)",
        read.nodeRange,
      ),
      flag("--node-rank <rank>", "this node's rank (default: 0)", integer),
      flag("--master-addr <host>", "the address of node 0 (default: 127.0.0.1)", withoutBrackets),
      flag("--master-port <port>", "its port (default: 29500; for one node, a free one)", port),
      flag("--rdzv-backend <name>", "static, or c10d to rank nodes as they arrive", only("static", "c10d")),
      flag("--rdzv-endpoint <host:port>", "replaces --master-addr and --master-port", read.endpoint),
      flag("--rdzv-id <id>", "the job's name, the same on every node"),
      flag(
        "--rdzv-conf <pairs>",
        "timeout=SECONDS to wait for the nodes, and others of torchrun's",
        read.rendezvousConfig,
      ),
      flag("--local-addr <host>", "the address of this node that the others should use", withoutBrackets),
      flag("--standalone", "one node, on a free port"),
    ],
    "On a cluster, where this command runs once:": [
      flag("--cluster <kind>", "the engine that starts the --nnodes nodes").choices(CLUSTER_KINDS),
      repeatable("--cluster-option <name=value>", "one of the cluster's options, such as partition=gpu"),
      flag("--cluster-config <file>", "its options in YAML or JSON"),
      repeatable("--files <path>", "a file or folder to send to each node"),
      repeatable("--outputs <path>", "a file or folder to bring back when the job ends"),
      flag("--dry-run", "print the command or manifests that would be submitted"),
    ],
    "In the background:": [
      new Option("--detach", "print the job's id, and leave it running").conflicts("dryRun"),
      new Option("--name <name>", "the job's name in `jobs` and `results`").argParser((name) => {
        checked(() => checkJobName("it", name));
        return name;
      }),
    ],
    "Debugging Node ranks:": [
      flag("--inspect", "open a debugger's port for each rank, from 9230"),
      flag("--inspect-brk", "the same, and wait for the debugger"),
      flag("--cpu-prof", "write each rank's profile to cpu-profiles/"),
      repeatable("--exec-argv <flag>", "any flag of Node's, as in --exec-argv=--stack-size=2000"),
    ],
    "Failures and signals:": [
      flag("--timeout <seconds>", "a deadline for the job, restarts included", secondsToMs),
      flag("--max-restarts <count>", "how often a failure restarts all ranks (default: 0)", integer),
      flag("--standby-ranks", "restart sooner, in Python processes that have imported PyTorch ahead"),
      flag(
        "--storage-path <folder>",
        "keep reported checkpoints here or at s3://…, and resume from the latest",
        read.storageLocation,
      ),
      flag(
        "--checkpoint-config <pairs>",
        "which checkpoints stay, such as numToKeep=3",
        read.checkpointConfig,
      ),
      flag(
        "--host-timeout <seconds>",
        "how long a host may be silent or absent (default: 120)",
        read.hostTimeout,
      ),
      flag("--shutdown-timeout <seconds>", "the wait before SIGKILL (default: 30)", secondsToMs),
      flag(
        "--signals-to-handle <names>",
        "signals that end the job (default: SIGTERM,SIGINT,SIGHUP,SIGQUIT)",
        read.signalNames,
      ),
      // Exits are noticed as they happen, which is within any interval.
      flag("--monitor-interval <seconds>", "", secondsToMs).hideHelp(),
    ],
    "Logs:": [
      flag("--log-dir <folder>", "keep the job's record, log files and error files here", localPath),
      flag(
        "-r, --redirects <streams>",
        "send to files: 1 stdout, 2 stderr, 3 both, or 0:1,1:3",
        read.streams,
      ),
      flag("-t, --tee <streams>", "send to files and to the console", read.streams),
      flag("--local-ranks-filter <ranks>", "show only these local ranks, such as 0,1", read.localRanks),
      flag(
        "--duplicate-stdout-filters <texts>",
        "copy tee'd lines with these to filtered_stdout.log",
        read.substrings,
      ),
      flag("--duplicate-stderr-filters <texts>", "the same for stderr", read.substrings),
      flag("--event-log-handler <name>", "", only("null")).hideHelp(),
      new Option("--logs-specs <name>").argParser(only("default")).hideHelp(),
    ],
  };
}

/** A prefix that also fits one of these keeps the meaning that it has for torchrun, or had before they came. */
const NEWER_FLAGS =
  /^--(env|(no-)?use-gpu|detach|name|inspect(-brk)?|cpu-prof|exec-argv|timeout|outputs|fast-python|host-timeout|checkpoint-config|standby-ranks)$/;

function findByPrefix(prefix: string, options: readonly Option[]): Option | undefined {
  const all = options.filter(({ long }) => prefix.startsWith("--") && long!.startsWith(prefix));
  const older = all.filter(({ long }) => !NEWER_FLAGS.test(long!));
  return [all, older].find((fitting) => fitting.length === 1)?.[0];
}

/**
 * Rewrites our flags as commander knows them, for torchrun also takes underscores and unambiguous prefixes.
 * A `--` goes before the script, so that nothing after it can be taken for a flag.
 */
export function normalizeArguments(args: string[], options: readonly Option[]): string[] {
  const flags: string[] = [];
  const rest = [...args];
  while (rest[0]?.startsWith("-")) {
    const word = rest.shift()!;
    if (word === "--") break;
    const [, given = word, value] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
    const name = given.replaceAll("_", "-");
    const option =
      options.find(({ long, short }) => name === long || name === short) ?? findByPrefix(name, options);
    if (!option) flags.push(word);
    else if (value !== undefined) flags.push(`${option.long}=${value}`);
    else flags.push(option.long!, ...(option.required ? rest.splice(0, 1) : []));
  }
  return rest.length > 0 ? [...flags, "--", ...rest] : flags;
}
