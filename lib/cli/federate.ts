import { Command, Option, type ParseOptionsResult } from "commander";
import { parse } from "yaml";
import { CLUSTER_KINDS } from "../jobs/clusters/kinds.js";
import type { Backend } from "../federated/experiment.js";
import { BACKENDS, type FederatedOptions } from "../federated/options.js";
import { runFederated } from "../federated/run.js";
import { MAX_PROCESSES_PER_HOST } from "../jobs/launcher/plan.js";
import { note } from "./note.js";
import { readCluster } from "./run/cluster.js";
import type { RunFlags } from "./run/flags.js";
import { integer, refuse, repeatable } from "./values.js";

interface Flags extends Pick<
  RunFlags,
  "maxRestarts" | "cluster" | "clusterOption" | "clusterConfig" | "files"
> {
  config: string;
  task: string;
  dataPath?: string;
  outputPath: string;
  backend: Backend;
  set?: Record<string, unknown>;
  nnodes?: number;
  nprocPerNode?: number;
  numSkipDecoding?: string;
}

const bare = (flag: string) => flag.toLowerCase().replaceAll(/[-_]/g, "");

/** Takes each flag with one dash or two, as FLUTE's `-dataPath` or as `--data-path`. */
class FluteCommand extends Command {
  override parseOptions(args: string[]): ParseOptionsResult {
    const spell = (flag: string) => this.options.find(({ long }) => bare(long!) === bare(flag))?.long ?? flag;
    return super.parseOptions(args.map((arg) => arg.replace(/^-[\w-]{2,}(?==|$)/, spell)));
  }
}

function addOverride(text: string, overrides: Record<string, unknown> = {}): Record<string, unknown> {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? refuse("Expected KEY=VALUE.");
  try {
    return { ...overrides, [key!.trim()]: parse(value!, { version: "1.1" }) };
  } catch {
    return refuse("Expected the value to be YAML.");
  }
}

/** Nothing if no flag asks for a job, for the command may already be a rank of torchrun's. */
async function distributorFor(flags: Flags): Promise<FederatedOptions["distributor"]> {
  const { nnodes = 1, nprocPerNode = 1, maxRestarts, files } = flags;
  const cluster = await readCluster(flags);
  if (cluster) {
    return {
      cluster,
      numProcesses: nnodes * nprocPerNode,
      processesPerNode: nprocPerNode,
      maxRestarts,
      files,
    };
  }
  if (nnodes > 1)
    refuse("--nnodes needs --cluster. Or start this command under `run --no-python` on each node.");
  return (flags.nprocPerNode ?? maxRestarts) === undefined
    ? undefined
    : { numProcesses: nprocPerNode, maxRestarts };
}

async function federate(flags: Flags): Promise<void> {
  const distributor = await distributorFor(flags);
  const { config, task, dataPath, outputPath, backend, set: overrides } = flags;
  if (flags.numSkipDecoding) note("warning: -num_skip_decoding has no effect.");
  const { models, best } = await runFederated({
    config,
    overrides,
    task,
    dataPath,
    outputPath,
    backend,
    distributor,
  });
  if (models.latest) console.log(`The latest model is ${models.latest}`);
  if (models.best) console.log(`The best model, of round ${best!.round}, is ${models.best}`);
}

export default function federateCommand(): Command {
  return new FluteCommand()
    .description(
      "Simulate federated learning from a FLUTE config. Also takes FLUTE's spellings, such as -dataPath.",
    )
    .requiredOption("--config <file>", "a YAML file in FLUTE's format")
    .requiredOption(
      "--task <task>",
      "nlg_gru, classif_cnn, ecg_cnn, mlm_bert, an exported classifier (.pt2), or the path of your own module",
    )
    .requiredOption("--output-path <folder>", "where the models, metrics and checkpoints go")
    .option("--data-path <folder>", "what the config's paths are relative to (default: here)")
    .addOption(new Option("--backend <name>", "how updates are summed").choices(BACKENDS).default("auto"))
    .option(
      "--set <key=value>",
      "replace a setting, such as server_config.max_iteration=10; repeatable",
      addOverride,
    )
    .option("--nproc-per-node <count>", "ranks on each node (default: 1)", (text) =>
      integer(text, 1, MAX_PROCESSES_PER_HOST),
    )
    .option("--max-restarts <count>", "how often a failure restarts from the last checkpoint", (text) =>
      integer(text),
    )
    .addOption(new Option("--cluster <kind>", "the engine that starts the nodes").choices(CLUSTER_KINDS))
    .option("--nnodes <count>", "nodes on that cluster (default: 1)", (text) => integer(text, 1))
    .addOption(repeatable("--cluster-option <name=value>", "one of the cluster's options"))
    .option("--cluster-config <file>", "its options in YAML or JSON")
    .addOption(repeatable("--files <path>", "a file or folder to send, besides those that the config names"))
    .addOption(new Option("--num-skip-decoding <count>").hideHelp())
    .addOption(new Option("--local-rank <rank>").hideHelp())
    .action(federate);
}
