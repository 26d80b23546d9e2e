import { orNull } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { checkPath, toPath } from "../../support/validation/path.js";
import { warn } from "../../support/validation/warnings.js";
import { withProgram } from "./archive.js";
import { ExportedModule } from "./module.js";
import type { Program } from "./program.js";

export type { ExportedModule };

function checkPair(main: Program, evaluation: Program, [mainFile, evalFile]: [string, string]): void {
  const shapes = ({ state }: Program) =>
    state
      .filter(({ kind }) => kind !== "constant")
      .map(
        ({ kind, key, meta }) =>
          `${kind} ${key} of shape [${meta.sizes.map((size) => size.as_int).join(", ")}]`,
      );
  const held = new Set(shapes(main));
  const lacking = shapes(evaluation).find((tensor) => !held.has(tensor));
  if (lacking)
    throw new Error(`${evalFile} is not of the same model as ${mainFile}, which has no ${lacking}.`);
  if (main.graph.mode === "evaluation" && evaluation.graph.mode === "training")
    throw new Error(
      `${mainFile} is the graph for evaluation, and ${evalFile} the one for training. Swap them.`,
    );
  if (evaluation.graph.mode === "training")
    warn(`${evalFile} was given for eval(), but its ${evaluation.graph.modeShownBy} is in training mode.`);
  if (main.graph.mode === "evaluation")
    warn(`${mainFile} was given for training, but its ${main.graph.modeShownBy} is in evaluation mode.`);
}

/**
 * Opens a model that Python's `torch.export.save` wrote, as a module on the CPU that you can train. Such a file is a
 * program: load only one that you trust.
 *
 * @param path The .pt2 file.
 * @param options `eval` is the same model exported in evaluation mode, whose graph `eval()` switches to.
 *
 * @example
 * const model = await torch.export.load("model.pt2", { eval: "model-eval.pt2" });
 * nn.functional.crossEntropy(model.forward(images), labels).backward();
 */
export async function load(
  path: string | URL,
  options: { eval?: string | URL | null } = {},
): Promise<ExportedModule> {
  const file = toPath("path", path);
  const { eval: evalFile } = readOptions("export.load()", options, { eval: orNull(checkPath) });
  const evaluation = evalFile
    ? await withProgram(evalFile, async (program, read) => ({ program, constants: await read("constant") }))
    : undefined;
  return withProgram(file, async (program, read) => {
    if (evaluation) checkPair(program, evaluation.program, [file, evalFile!]);
    const main = { program, constants: await read("constant") };
    return new ExportedModule(main, evaluation, await read("parameter", "buffer"));
  });
}
