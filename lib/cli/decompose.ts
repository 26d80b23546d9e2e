import { Command } from "commander";
import { joinAddress, LOOPBACK, SERVER_PORT } from "../support/system/addresses.js";
import { signalExitCode } from "../support/system/signals.js";
import { checkPositions, decomposeGraph } from "../remote/decompose/decompose.js";
import { RemoteExecutor } from "../remote/executor.js";
import * as read from "./values.js";

interface Flags {
  modelPath: string;
  splitPositions: number[];
  outputDir: string;
  groupHeadAndTail?: true;
  chainStyle?: true;
  useAllInputs?: true;
  python?: string;
  machine?: string;
  port?: number;
  tokenFile?: string;
  ca?: string;
}

/** Also as GraphNet's configs have them: `[8, 16]`. */
const positions = (text: string) =>
  text
    .replace(/^\s*\[(.*)\]\s*$/, "$1")
    .trim()
    .split(/\s*,\s*|\s+/)
    .map((part) => read.integer(part));

function executorFor({ machine, port, tokenFile, ca }: Flags): RemoteExecutor | undefined {
  if ([machine, port, tokenFile, ca].every((flag) => flag === undefined)) return undefined;
  if (tokenFile === undefined) throw new Error("The server demands its token. Give --token-file.");
  return new RemoteExecutor({
    address: joinAddress(machine ?? LOOPBACK, port ?? SERVER_PORT),
    tokenFile,
    ca,
  });
}

async function decompose(flags: Flags): Promise<void> {
  const { modelPath, splitPositions, outputDir, groupHeadAndTail, chainStyle, useAllInputs } = flags;
  let executor;
  try {
    checkPositions(splitPositions, groupHeadAndTail);
    executor = executorFor(flags);
  } catch (error) {
    read.refuse((error as Error).message);
  }

  const cancel = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"] as const)
    process.once(signal, () => {
      process.exitCode = signalExitCode(signal);
      cancel.abort();
    });
  try {
    const { pieces } = await decomposeGraph({
      modelPath,
      splitPositions,
      outputDir,
      groupHeadAndTail,
      chainStyle,
      useAllInputs,
      executor,
      pythonPath: flags.python,
      signal: cancel.signal,
    });
    for (const { path, start, end, numOperations, numInputs, numOutputs } of pieces) {
      const counts = `operations ${numOperations} (${start} to ${end}), inputs ${numInputs}, outputs ${numOutputs}`;
      console.log("%s: %s", path, counts);
    }
    console.log("Checked: run in turn, the pieces give the whole model's output.");
  } catch (error) {
    if (!cancel.signal.aborted) throw error;
  }
}

export default function decomposeCommand(): Command {
  return new Command()
    .description("Split a GraphNet sample into smaller samples, here or on a server.")
    .requiredOption("--model-path <folder>", "the sample, with model.py and weight_meta.py")
    .requiredOption(
      "--split-positions <list>",
      "where to cut, counted in operations, such as 8,16",
      positions,
    )
    .requiredOption("--output-dir <folder>", "gets NAME/_decomposed/NAME_0 and so on")
    .option("--group-head-and-tail", "make pieces of what lies before the first cut and after the last")
    .option("--chain-style", "each piece returns exactly the next one's arguments")
    .option("--use-all-inputs", "the first piece takes all of the model's arguments")
    .option("--python <path>", "a Python with PyTorch, where the work is done (default: python3)")
    .optionsGroup("On a server:")
    .option("--machine <host>", `runs torch-distributor serve (default: ${LOOPBACK})`, read.withoutBrackets)
    .option("--port <port>", `its port (default: ${SERVER_PORT})`, read.port)
    .option("--token-file <file>", "holds its token")
    .option("--ca <file>", "its certificate, or its authority's")
    .action(decompose);
}
