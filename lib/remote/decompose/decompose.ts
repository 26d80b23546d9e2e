import { existsSync, statSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { localCluster } from "../../jobs/clusters/local.js";
import { removeFolderOrWarn } from "../../support/system/folders.js";
import { packageRoot } from "../../support/system/package.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { checkArray, checkBoolean } from "../../support/validation/checks.js";
import { type Checked, readOptions, required, type Rule } from "../../support/validation/options.js";
import { checkPath } from "../../support/validation/path.js";
import { COMMAND_CHECKS, type CommandOptions, type LogLine, runCommand } from "../command.js";
import { Draft } from "../draft.js";
import { RemoteExecutor } from "../executor.js";
import { checkCuts, type Cuts } from "./cuts.js";

export interface DecomposeOptions extends CommandOptions, Cuts {
  /** A sample folder in GraphNet's layout. Its Python files are run. */
  modelPath: string | URL;
  /** The pieces go to `<sample's name>/_decomposed/` in it, and replace those that are there. */
  outputDir: string | URL;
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

/** What the command does differently for one of GraphNet's configs. */
export interface Variant {
  /** In place of the name of the sample's folder. */
  name?: string;
  /** A position past the end means the end. GraphNet's scripts give a large one for "all the rest". */
  clampsPositions?: boolean;
}

/** What python/torch_distributor/decompose writes to its result.json. */
type Answer = { pieces: (Omit<GraphPiece, "path"> & { name: string })[] } | { error: string };

const REQUIRED_FILES = ["model.py", "weight_meta.py"];
const SAMPLE_FILES = [...REQUIRED_FILES, "input_meta.py", "graph_net.json"];
const LINES_IN_MESSAGE = 15;

const DECOMPOSE_CHECKS: Record<keyof DecomposeOptions, Rule> = {
  ...COMMAND_CHECKS,
  modelPath: required(checkPath),
  splitPositions: checkArray,
  subgraphRanges: checkArray,
  outputDir: required(checkPath),
  groupHeadAndTail: checkBoolean,
  chainStyle: checkBoolean,
  useAllInputs: checkBoolean,
  executor(name, value) {
    if (!(value instanceof RemoteExecutor)) throw invalidArgument(name, "a RemoteExecutor", value);
  },
  pythonPath: checkPath,
};

function readDecomposeOptions(given: DecomposeOptions): Checked<DecomposeOptions> {
  const options = readOptions("decomposeGraph()", given, DECOMPOSE_CHECKS);
  const { modelPath } = options;
  checkCuts(options);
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

function commandFor(
  { name, clampsPositions = false }: Variant,
  options: Checked<DecomposeOptions>,
): string[] {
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
    positions: options.splitPositions ?? [],
    ranges: options.subgraphRanges,
    clamps_positions: clampsPositions,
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

export async function decomposeAs(
  variant: Variant,
  given: DecomposeOptions,
): Promise<{ pieces: GraphPiece[] }> {
  const options = readDecomposeOptions(given);
  const { name = basename(resolve(options.modelPath)) } = variant;
  const scratch = await mkdtemp(join(tmpdir(), "torch-distributor-"));
  try {
    const draft = new Draft(join(options.outputDir, name, "_decomposed"), { replaces: true });
    const pieces = await split(commandFor({ ...variant, name }, options), scratch, draft.path, options).catch(
      async (error: unknown) => {
        await draft.discard();
        throw error;
      },
    );
    await draft.replace();
    return { pieces: pieces.map(({ name, ...facts }) => ({ path: join(draft.target, name), ...facts })) };
  } finally {
    await removeFolderOrWarn(scratch);
  }
}

/**
 * Splits a GraphNet sample into smaller samples. It writes them only after checking that, run in turn, they give the
 * whole model's output. A sample is Python code that gets run, so split only one that you trust.
 *
 * @param options The sample, where to cut it, and where the pieces go.
 *
 * @example
 * const { pieces } = await decomposeGraph({
 *   modelPath: "samples/resnet18",
 *   splitPositions: [8, 16],
 *   groupHeadAndTail: true,
 *   outputDir: "out",
 * });
 */
export function decomposeGraph(options: DecomposeOptions): Promise<{ pieces: GraphPiece[] }> {
  return decomposeAs({}, options);
}
