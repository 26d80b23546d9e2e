import { existsSync, statSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { localCluster } from "../../jobs/clusters/local.js";
import { packageRoot } from "../../support/system/package.js";
import { checkInteger, invalidArgument } from "../../support/validation/arguments.js";
import { checkArray, checkBoolean } from "../../support/validation/checks.js";
import { type Checked, readOptions, required, type Rule } from "../../support/validation/options.js";
import { checkPath } from "../../support/validation/path.js";
import { COMMAND_CHECKS, type CommandOptions, type LogLine, runCommand } from "../command.js";
import { Draft } from "../draft.js";
import { RemoteExecutor } from "../executor.js";

export interface DecomposeOptions extends CommandOptions {
  /** A sample folder in GraphNet's layout. Its Python files are run. */
  modelPath: string | URL;
  /** In rising order. Position n lies after the first n operations. */
  splitPositions: readonly number[];
  /** The pieces go to `<sample's name>/_decomposed/` in it, and replace those that are there. */
  outputDir: string | URL;
  /** What lies before the first position and after the last becomes a piece too. */
  groupHeadAndTail?: boolean;
  /** Each piece returns exactly the next one's arguments. */
  chainStyle?: boolean;
  /** The first piece takes all of the model's arguments, in their order. No effect in chain style. */
  useAllInputs?: boolean;
  /** Does the work on its server. */
  executor?: RemoteExecutor;
  /** A Python with PyTorch, where the work is done. The default is `python3`, or on this machine `PYTHON_EXEC`. */
  pythonPath?: string | URL;
}

export interface GraphPiece {
  /** Its sample folder. */
  path: string;
  /** It holds the model's operations from `start` up to, but not including, `end`. */
  start: number;
  end: number;
  numOperations: number;
  numInputs: number;
  numOutputs: number;
}

/** What python/torch_distributor/decompose writes to its result.json. */
type Answer = { pieces: (Omit<GraphPiece, "path"> & { name: string })[] } | { error: string };

const REQUIRED_FILES = ["model.py", "weight_meta.py"];
const SAMPLE_FILES = [...REQUIRED_FILES, "input_meta.py", "graph_net.json"];
const LINES_IN_MESSAGE = 15;

const DECOMPOSE_CHECKS: Record<keyof DecomposeOptions, Rule> = {
  ...COMMAND_CHECKS,
  modelPath: required(checkPath),
  splitPositions: required(checkArray),
  outputDir: required(checkPath),
  groupHeadAndTail: checkBoolean,
  chainStyle: checkBoolean,
  useAllInputs: checkBoolean,
  executor(name, value) {
    if (!(value instanceof RemoteExecutor)) throw invalidArgument(name, "a RemoteExecutor", value);
  },
  pythonPath: checkPath,
};

/** Whether they are past the graph's end shows only once it has been read. */
export function checkPositions(positions: readonly number[], groupHeadAndTail = false): void {
  for (const [index, position] of positions.entries()) {
    checkInteger("each split position", position, 0);
    if (index > 0 && position <= positions[index - 1]!)
      throw new RangeError(`The split positions must rise, but ${position} follows ${positions[index - 1]}.`);
  }
  if (positions.length === 0) throw new RangeError("Give at least one split position.");
  if (positions.length === 1 && !groupHeadAndTail)
    throw new RangeError(
      "A piece lies between two split positions. Give another, or group the head and the tail.",
    );
}

function readDecomposeOptions(given: DecomposeOptions): Checked<DecomposeOptions> {
  const options = readOptions("decomposeGraph()", given, DECOMPOSE_CHECKS);
  const { modelPath, splitPositions, groupHeadAndTail } = options;
  checkPositions(splitPositions, groupHeadAndTail);
  if (!statSync(modelPath, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`${modelPath} is no folder. Give the folder that holds the sample's model.py.`);
  const missing = REQUIRED_FILES.find((name) => !existsSync(join(modelPath, name)));
  if (missing) throw new Error(`${modelPath} is no GraphNet sample: it has no ${missing}.`);
  return options;
}

async function copyFiles(from: string, to: string, isWanted: (name: string) => boolean): Promise<void> {
  await mkdir(to, { recursive: true });
  for (const name of await readdir(from))
    if (isWanted(name)) await copyFile(join(from, name), join(to, name));
}

function commandFor(name: string, options: Checked<DecomposeOptions>): string[] {
  const {
    executor,
    pythonPath,
    groupHeadAndTail = false,
    chainStyle = false,
    useAllInputs = false,
  } = options;
  const python = pythonPath ?? ((!executor && process.env.PYTHON_EXEC) || "python3");
  const request = {
    name,
    positions: options.splitPositions,
    group_head_and_tail: groupHeadAndTail,
    chain_style: chainStyle,
    use_all_inputs: useAllInputs,
  };
  // The command runs in a folder of its own.
  const program = !executor && python.includes("/") ? resolve(python) : python;
  return [program, "-m", "decompose", JSON.stringify(request)];
}

/** Runs the Python entry, here or on the server, with `output` as its output folder. */
async function split(command: string[], scratch: string, output: string, options: Checked<DecomposeOptions>) {
  const { executor, modelPath, env, signal, timeoutMs, shutdownTimeoutMs, stdio } = options;
  const input = join(scratch, "input");
  const entry = join(packageRoot, "python/torch_distributor/decompose");
  await copyFiles(entry, join(input, "decompose"), (name) => name.endsWith(".py"));
  await copyFiles(modelPath, join(input, "sample"), (name) => SAMPLE_FILES.includes(name));

  const lastLines: string[] = [];
  function onLog(event: LogLine): void {
    if (lastLines.push(event.line) > LINES_IN_MESSAGE) lastLines.shift();
    options.onLog?.(event);
  }
  const how = { env, signal, timeoutMs, shutdownTimeoutMs, stdio, onLog };
  const { exitCode } = await (executor
    ? executor.execute({ ...how, command, inputDir: input, outputDir: output, logFile: join(scratch, "log") })
    : runCommand(command, { cluster: localCluster, cwd: input, folders: () => ({ input, output }) }, how));

  const file = join(output, "result.json");
  const answer = existsSync(file) ? (JSON.parse(await readFile(file, "utf8")) as Answer) : undefined;
  await rm(file, { force: true });
  if (answer && "error" in answer) throw new Error(`${modelPath} cannot be split. ${answer.error}`);
  if (answer && exitCode === 0) return answer.pieces;
  const summary = `${modelPath} was not split: ${command[0]} exited with code ${exitCode}.`;
  throw new Error([summary, ...lastLines].join("\n  "));
}

/**
 * Splits a GraphNet sample into smaller samples. It resolves, and they appear, only once they have been run together
 * and have given the whole model's output.
 */
export async function decomposeGraph(given: DecomposeOptions): Promise<{ pieces: GraphPiece[] }> {
  const options = readDecomposeOptions(given);
  const name = basename(resolve(options.modelPath));
  const draft = new Draft(join(options.outputDir, name, "_decomposed"), { replaces: true });
  const scratch = await mkdtemp(join(tmpdir(), "torch-distributor-"));
  const pieces = await split(commandFor(name, options), scratch, draft.path, options)
    .catch(async (error: unknown) => {
      await draft.discard();
      throw error;
    })
    .finally(() => rm(scratch, { recursive: true, force: true }));
  await rm(draft.target, { recursive: true, force: true });
  draft.publish();
  return { pieces: pieces.map(({ name, ...facts }) => ({ path: join(draft.target, name), ...facts })) };
}
