import { invalidArgument } from "../../../support/validation/arguments.js";
import { cat } from "../../generated/functions.js";
import { noGrad } from "../../grad-mode.js";
import { checkTensor, isTensor, type Tensor } from "../../tensor.js";

export function listOf(parameters: Tensor | Iterable<Tensor>): Tensor[] {
  if (isTensor(parameters)) return [parameters];
  const list = Symbol.iterator in Object(parameters) ? [...parameters] : [undefined];
  if (list.every(isTensor)) return list;
  throw invalidArgument("parameters", "tensors, such as model.parameters()", parameters);
}

/** The parameters' elements, end to end. */
export function parametersToVector(parameters: Iterable<Tensor>): Tensor {
  return cat(listOf(parameters).map((parameter) => parameter.flatten()));
}

/** Copies `vector` back into the parameters. */
export function vectorToParameters(vector: Tensor, parameters: Iterable<Tensor>): void {
  checkTensor("the vector", vector);
  const targets = listOf(parameters);
  const pieces = vector.detach().split(targets.map((target) => target.numel()));
  noGrad(() => targets.forEach((target, index) => target.copy_(pieces[index]!.reshapeAs(target))));
}
