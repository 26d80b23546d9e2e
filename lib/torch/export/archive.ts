// A .pt2 file: the graph as JSON, each storage as raw bytes, and two lists that say which view of them each tensor is.

import { describe } from "../../support/validation/arguments.js";
import { operator } from "../dispatch/operator.js";
import { type DType, dtypes } from "../dtype.js";
import { Archive } from "../files/archive.js";
import { FormatError, isSize, isSizes, type Loader, withFile } from "../files/input.js";
import { Parameter } from "../nn/parameter.js";
import type { Tensor } from "../tensor.js";
import { Program, type StateInput } from "./program.js";
import { checkedString, dtypeOf, layoutOf, malformed, type PayloadConfig, readingJson } from "./schema.js";

const LOADER: Loader = {
  format: "exported",
  expects: "an exported program that can be run",
  code: "ERR_INVALID_EXPORT",
};
const GRAPH = "models/model.json";
const MOST_JSON_BYTES = 400 * 2 ** 20;

const asStrided = operator("as_strided");

interface View {
  entry: string;
  dtype: DType;
  shape: number[];
  strides: number[];
  offset: number;
  requiresGrad: boolean;
}

async function readText(archive: Archive, name: string): Promise<string> {
  if (archive.sizeOf(name) > MOST_JSON_BYTES)
    throw new FormatError(`its ${name} is larger than the limit of ${MOST_JSON_BYTES} bytes`);
  return (await archive.read(name)).toString();
}

async function readProgram(archive: Archive): Promise<Program> {
  if (archive.has("serialized_exported_program.json") || archive.has("data/weights/model.pt"))
    throw new FormatError(
      "it has the pickled weights of an older PyTorch. Export it again with 2.13 or later",
    );
  if (!archive.has(GRAPH) && archive.names.some((name) => name.startsWith("data/aotinductor/")))
    throw new FormatError(
      "it is compiled by AOTInductor, which cannot train. Use what torch.export.save() writes",
    );
  return Program.parse(await readText(archive, GRAPH));
}

function viewOf(
  { key, kind, meta }: StateInput,
  folder: string,
  { config }: PayloadConfig,
  archive: Archive,
): View {
  if (!Object.hasOwn(config, key)) throw malformed(`it has no data for ${describe(key)}`);
  const { path_name, use_pickle, tensor_meta } = config[key]!;
  if (use_pickle || !tensor_meta)
    throw new FormatError(
      `${describe(key)} is a pickled Python object, such as a quantized tensor, and no plain tensor`,
    );
  layoutOf(tensor_meta.layout);
  const [entry, dtype] = [`${folder}/${checkedString(path_name)}`, dtypeOf(tensor_meta.dtype)];
  const [shape, strides] = [tensor_meta.sizes, tensor_meta.strides].map((sizes) =>
    sizes.map((size) => size.as_int),
  );
  const offset = tensor_meta.storage_offset.as_int;
  if (!isSizes(shape) || !isSizes(strides) || !isSize(offset) || shape.length !== strides.length)
    throw malformed(`${describe(key)} has no valid shape and strides`);
  if (shape.join() !== meta.sizes.map((size) => size.as_int).join() || tensor_meta.dtype !== meta.dtype)
    throw malformed(`${describe(key)} is stored with another shape or dtype than the graph's`);

  const count = shape.reduce((product, size) => product * size, 1);
  const reach =
    count === 0 ? 0 : shape.reduce((last, size, dim) => last + (size - 1) * strides[dim]!, offset + 1);
  // A parameter's gradient is dense, so strides of 0 must not let a few bytes stand for a huge one.
  const needed = Math.max(reach, kind === "parameter" ? count : 0) * dtypes[dtype].bytes;
  if (!(needed <= archive.sizeOf(entry)))
    throw new FormatError(
      `${describe(key)} needs ${needed} bytes, and only ${archive.sizeOf(entry)} are stored`,
    );
  const requiresGrad = kind === "parameter" && tensor_meta.requires_grad && /float|complex/.test(dtype);
  return { entry, dtype, shape, strides, offset, requiresGrad: Boolean(requiresGrad) };
}

/** Names for the same view of the same storage are tied weights, and get one tensor. */
async function readTensors(archive: Archive, inputs: StateInput[]): Promise<Map<string, Tensor>> {
  const weights = await readText(archive, "data/weights/model_weights_config.json");
  const constants = await readText(archive, "data/constants/model_constants_config.json");
  const views = readingJson(() => {
    const [saved, unsaved] = [weights, constants].map((text) => JSON.parse(text) as PayloadConfig);
    return inputs.map((input) =>
      input.persistent
        ? viewOf(input, "data/weights", saved!, archive)
        : viewOf(input, "data/constants", unsaved!, archive),
    );
  });

  const storages = new Map<string, Tensor>();
  const tied = new Map<string, Tensor>();
  const tensors = new Map<string, Tensor>();
  for (const [i, { key, kind }] of inputs.entries()) {
    const { entry, dtype, shape, strides, offset, requiresGrad } = views[i]!;
    if (!storages.has(entry)) storages.set(entry, await archive.readTensor(entry, dtype));
    const storage = storages.get(entry)!;
    if (storage.dtype !== dtype)
      throw new FormatError(`${describe(key)} shares its memory with another dtype`);
    const identity = JSON.stringify([kind, views[i]]);
    if (!tied.has(identity) || shape.includes(0)) {
      const data = readingJson(() => asStrided(storage, shape, strides, offset) as Tensor);
      tied.set(identity, kind === "parameter" ? new Parameter(data, requiresGrad) : data.detach());
      data.dispose();
    }
    tensors.set(key, tied.get(identity)!);
  }
  for (const storage of storages.values()) storage.dispose();
  return tensors;
}

type ReadTensors = (...kinds: StateInput["kind"][]) => Promise<Map<string, Tensor>>;

/** Opens a file for as long as `use` runs. Only the kinds of tensors that it asks for are read. */
export function withProgram<Result>(
  path: string,
  use: (program: Program, read: ReadTensors) => Promise<Result>,
): Promise<Result> {
  return withFile(path, LOADER, async (file) => {
    const archive = await Archive.open(file);
    const program = await readProgram(archive);
    const ofKinds = (kinds: string[]) => program.state.filter(({ kind }) => kinds.includes(kind));
    return use(program, (...kinds) => readTensors(archive, ofKinds(kinds)));
  });
}
