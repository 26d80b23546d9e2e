import { join, resolve } from "node:path";
import { Command } from "commander";
import { joinAddress, LOOPBACK, SERVER_PORT } from "../support/system/addresses.js";
import { signalExitCode } from "../support/system/signals.js";
import { checkCuts, type Cuts } from "../remote/decompose/cuts.js";
import { decomposeAs, type DecomposeOptions } from "../remote/decompose/decompose.js";
import { type DecoratorConfig, readDecoratorConfig } from "../remote/decompose/decorator-config.js";
import { RemoteExecutor } from "../remote/executor.js";
import { LogFile } from "../remote/log-file.js";
import * as read from "./values.js";

interface Flags extends Cuts {
  modelPath: string;
  outputDir: string;
  decoratorConfig?: string;
  remoteLogFile?: string;
  /** Only its Python. */
  rpcCmd?: string;
  python?: string;
  machine?: string;
  port?: number;
  tokenFile?: string;
  ca?: string;
}

const GRAPHNET_LOG = "log_remote_graph_decomposer.txt";
const GRAPHNET_ENTRY = "graph_net.torch.remote_graph_decomposer_entry";

/** Also as GraphNet's configs have them: `[8, 16]`. */
const positions = (text: string) =>
  text
    .replace(/^\s*\[(.*)\]\s*$/, "$1")
    .trim()
    .split(/\s*,\s*|\s+/)
    .map((part) => read.integer(part));

function ranges(text: string): unknown[] {
  try {
    const parsed: unknown = JSON.parse(text);
    if (Array.isArray(parsed)) return parsed;
  } catch {
    // The message below says more than the parser's.
  }
  return read.refuse("Expected JSON such as [[0,8],[16,24]].");
}

/** We bring our own entry, so GraphNet's command can only choose the Python. */
function pythonOf(command: string): string {
  const [python, ...rest] = command.trim().split(/\s+/);
  if (rest.join(" ") === `-m ${GRAPHNET_ENTRY}`) return python!;
  return read.refuse(
    `Only "PYTHON -m ${GRAPHNET_ENTRY}" is supported. RemoteExecutor runs any other command.`,
  );
}

function executorFor({ machine, port, tokenFile, ca }: Flags): RemoteExecutor | undefined {
  if ([machine, port, tokenFile, ca].every((flag) => flag === undefined)) return undefined;
  if (tokenFile === undefined) throw new Error("The server demands its token. Give --token-file.");
  return new RemoteExecutor({
    address: joinAddress(machine ?? LOOPBACK, port ?? SERVER_PORT),
    tokenFile,
    ca,
  });
}

function configOf({ decoratorConfig }: Flags): DecoratorConfig {
  try {
    return decoratorConfig === undefined ? {} : readDecoratorConfig(decoratorConfig);
  } catch (error) {
    throw new Error(`--decorator-config: ${(error as Error).message}`);
  }
}

/** Flags override the decorator config. With one, the output is laid out as GraphNet's remote command has it. */
function plan(flags: Flags) {
  const { name, ...config } = configOf(flags);
  const isGraphNets = flags.decoratorConfig !== undefined;
  const { splitPositions, subgraphRanges } = (flags.splitPositions ?? flags.subgraphRanges) ? flags : config;
  const { groupHeadAndTail, chainStyle, useAllInputs } = { ...config, ...flags };
  const options: DecomposeOptions = {
    modelPath: flags.modelPath,
    outputDir: isGraphNets ? join(flags.outputDir, "samples") : flags.outputDir,
    splitPositions,
    subgraphRanges,
    groupHeadAndTail,
    chainStyle,
    useAllInputs,
    pythonPath: flags.python ?? flags.rpcCmd,
  };
  checkCuts(options);
  const logName = flags.remoteLogFile ?? (isGraphNets ? GRAPHNET_LOG : "");
  return {
    options: { ...options, executor: executorFor(flags) },
    variant: { name, clampsPositions: isGraphNets },
    logPath: logName && resolve(flags.outputDir, logName),
  };
}

async function decompose(flags: Flags): Promise<void> {
  let planned;
  try {
    planned = plan(flags);
  } catch (error) {
    read.refuse((error as Error).message);
  }
  const { options, variant, logPath } = planned;

  const cancel = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"] as const)
    process.once(signal, () => {
      process.exitCode = signalExitCode(signal);
      cancel.abort();
    });
  const log = logPath ? new LogFile(logPath) : undefined;
  const say = (line: string) => {
    console.log("%s", line);
    log?.add(line);
  };
  try {
    const onLog = ({ line }: { line: string }) => log?.add(line);
    const { pieces } = await decomposeAs(variant, { ...options, signal: cancel.signal, onLog });
    for (const { path, start, end, numOperations, numInputs, numOutputs } of pieces)
      say(
        `${path}: operations ${numOperations} (${start} to ${end}), inputs ${numInputs}, outputs ${numOutputs}`,
      );
    say("Checked: run in turn, the pieces give the whole model's output.");
  } catch (error) {
    log?.add((error as Error).message);
    if (!cancel.signal.aborted) throw error;
  } finally {
    log?.close();
  }
}

export default function decomposeCommand(): Command {
  return new Command()
    .description("Split a GraphNet sample into smaller samples, here or on a server.")
    .requiredOption("--model-path <folder>", "the sample, with model.py and weight_meta.py")
    .option("--split-positions <list>", "where to cut, counted in operations, such as 8,16", positions)
    .option("--subgraph-ranges <json>", "or each piece's start and end, such as [[0,8],[16,24]]", ranges)
    .requiredOption("--output-dir <folder>", "gets NAME/_decomposed/NAME_0 and so on")
    .option("--group-head-and-tail", "make pieces of what lies before the first cut and after the last")
    .option("--chain-style", "each piece returns exactly the next one's arguments")
    .option("--use-all-inputs", "the first piece takes all of the model's arguments")
    .option("--python <path>", "a Python with PyTorch, where the work is done (default: python3)")
    .optionsGroup("As GraphNet's remote command has them:")
    .option("--decorator-config <base64>", "the cuts and the name, as JSON; the pieces go under samples/")
    .option("--remote-log-file <name>", `a log in the output folder (with a config: ${GRAPHNET_LOG})`)
    .option("--rpc-cmd <command>", "only its Python is used", pythonOf)
    .optionsGroup("On a server:")
    .option("--machine <host>", `runs torch-distributor serve (default: ${LOOPBACK})`, read.withoutBrackets)
    .option("--port <port>", `its port (default: ${SERVER_PORT})`, read.port)
    .option("--token-file <file>", "holds its token")
    .option("--ca <file>", "its certificate, or its authority's")
    .action(decompose);
}
