/** A classifier that `torch.export` wrote in Python, trained with cross-entropy. */
import { existsSync } from "node:fs";
import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { data, type DType, isTensor, nn, type Tensor } from "../../torch/index.js";
import { withProgram } from "../../torch/export/archive.js";
import { load } from "../../torch/export/index.js";
import { dtypeOf } from "../../torch/export/schema.js";
import { type Samples, toFeatures, toLabels } from "../data/user.js";
import { rejectAsInputError } from "../input-errors.js";
import type { FederatedTask, TaskConfig } from "../task.js";
import { BUILT_IN, type WithExtras } from "./built-in.js";
import type { Labelled } from "./shared.js";

/** The paths of a model's graphs, as the ranks see them. */
export interface ExportedFiles {
  model: string;
  evaluation: string | undefined;
}

export function findExportedFiles(model: string): ExportedFiles {
  const evaluation = model.replace(/\.pt2$/, "-eval.pt2");
  return { model, evaluation: existsSync(evaluation) ? evaluation : undefined };
}

/** The dtype and shape of one sample of the export's example. */
async function readInput({ model, evaluation }: ExportedFiles): Promise<{ dtype: DType; shape: number[] }> {
  const { argumentNames, inputMetas, graph } = await withProgram(model, async (program) => program);
  const [input, ...others] = inputMetas;
  if (!input || others.length > 0) {
    throw new TypeError(
      `${model} takes (${argumentNames.join(", ")}), but a federated classifier takes one tensor, the samples. ` +
        "Export it so, or load it with torch.export.load() in a task of your own.",
    );
  }
  if (!input.sizes[0]?.as_expr) {
    throw new RangeError(
      `${model} has a fixed batch size, and users have different numbers of samples. Export it with ` +
        "torch_distributor.export.save() and an example of at least 2 samples.",
    );
  }
  if (!evaluation && graph.mode === "training") {
    throw new Error(
      `${model} has its ${graph.modeShownBy} in training mode, so validation needs ` +
        `${model.replace(/\.pt2$/, "-eval.pt2")} beside it. torch_distributor.export.save() writes both.`,
    );
  }
  const shape = input.sizes.slice(1).map((size) => size.as_int ?? size.as_expr?.hint?.as_int ?? NaN);
  return { dtype: dtypeOf(input.dtype), shape };
}

/** LEAF stores an image flat, and often without its one channel. Any other shape is for the model to take or refuse. */
function inShapeOf(shape: number[], samples: Tensor): Tensor {
  const [rows, ...found] = samples.shape;
  const sizes = (dims: number[]) => dims.filter((size) => size !== 1).join();
  const count = (dims: number[]) => dims.reduce((product, size) => product * size, 1);
  const isFlat = (found.length === 1 || shape.length === 1) && count(found) === count(shape);
  return isFlat || sizes(found) === sizes(shape) ? samples.reshape([rows!, ...shape]) : samples;
}

function toInput(x: Samples, dtype: DType): Tensor {
  const samples = isTensor(x) ? x : toFeatures(x);
  const input = samples.to(dtype);
  if (input.isFloatingPoint() || input.to(samples.dtype).equal(samples)) return input;
  throw new TypeError(`Its samples do not fit the ${dtype} that the model was exported with.`);
}

function logitsOf(output: unknown): Tensor {
  const logits: unknown = Array.isArray(output) ? output[0] : isRecord(output) ? output.logits : output;
  if (isTensor(logits)) return logits;
  throw new TypeError(
    `The model must give logits, alone, first or as "logits", but it gave ${describe(output)}.`,
  );
}

export async function exportedClassifier(
  files: ExportedFiles,
  config: TaskConfig,
): Promise<WithExtras<FederatedTask<nn.Module, Labelled>>> {
  const { dtype, shape } = await readInput(files);
  const ignoreIndex = config.model.integer("ignore_index") ?? -100;
  return {
    model: () => load(files.model, { eval: files.evaluation }).catch(rejectAsInputError),
    loss: (model, [x, y]) => nn.functional.crossEntropy(logitsOf(model.forward(x)), y, { ignoreIndex }),
    metrics(model, [x, y]) {
      const logits = logitsOf(model.forward(x));
      const counted = y.ne(ignoreIndex);
      return {
        loss: nn.functional.crossEntropy(logits, y, { ignoreIndex }),
        acc: logits.argmax(1).eq(y).logicalAnd(counted).sum().div(counted.sum()),
      };
    },
    dataset({ x, y }) {
      const labels = toLabels(y);
      const isColumn = labels.ndim === 2 && labels.size(1) === 1;
      return new data.TensorDataset(
        inShapeOf(shape, toInput(x, dtype)),
        isColumn ? labels.flatten() : labels,
      );
    },
    [BUILT_IN]: { renameTensor: (name) => name },
  };
}
