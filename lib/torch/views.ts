// Which part of which storage a tensor is.

import { addon } from "../addon/addon.js";
import { operator } from "./dispatch/operator.js";
import { handleOf, type Tensor } from "./tensor.js";

/** In elements. */
export interface View {
  offset: number;
  shape: readonly number[];
  strides: readonly number[];
}

const asStrided = operator("as_strided");

export function storageIdOf(tensor: Tensor): number {
  return addon.storageIdOf(handleOf(tensor));
}

export function viewOf(tensor: Tensor): View {
  return { offset: tensor.storageOffset(), shape: tensor.shape, strides: tensor.stride() };
}

/** The same for two tensors that are the same elements of the same memory, as tied weights are. */
export function identityOf(tensor: Tensor): string {
  const id = storageIdOf(tensor);
  return JSON.stringify(id < 0 ? id : [id, tensor.dtype, viewOf(tensor)]);
}

/** How many elements a storage needs to hold `view`. */
export function reachOf({ offset, shape, strides }: View): number {
  if (shape.includes(0)) return 0;
  return shape.reduce((reach, size, dim) => reach + (size - 1) * strides[dim]!, offset + 1);
}

/** Another view of `tensor`'s storage, outside autograd. */
export function viewInto(tensor: Tensor, { offset, shape, strides }: View): Tensor {
  const view = asStrided(tensor, shape, strides, offset) as Tensor;
  const detached = view.detach();
  view.dispose();
  return detached;
}
