// A node's arguments. Each named value of a graph has a numbered slot, which holds it while the graph runs.

import type { ForwardWrapper } from "../nn/hooks.js";
import { describe } from "../../support/validation/arguments.js";
import type { Device } from "../dtype.js";
import { FormatError } from "../files/input.js";
import {
  type Argument,
  checkedString,
  type DeviceJson,
  dtypeOf,
  layoutOf,
  malformed,
  memoryFormatOf,
  type Name,
  unionOf,
} from "./schema.js";

/** One run of a graph. */
export interface Frame {
  slots: unknown[];
  /** Where the model is now. */
  device: Device;
  /** Whether the caller has autocast on. */
  autocast: boolean;
  /** By a submodule's path, what is to run around its steps. A sharded one has that. */
  wrappers: ReadonlyMap<string, ForwardWrapper>;
}

export interface Operand {
  /** JavaScript cannot tell 2.0 from 2, but an integer tensor times the one is not that tensor times the other. */
  kind: "tensor" | "float" | "other";
  read(frame: Frame): unknown;
  /** The slots that it reads. */
  slots: number[];
  /** Its value, if the file spells it out. */
  constant?: unknown;
}

export interface Scope {
  slots: Map<string, number>;
  /** The type of device that the model was exported on. */
  home: string;
}

const LISTS = new Map([
  ["as_tensors", "as_tensor"],
  ["as_optional_tensors", "as_optional_tensor"],
  ["as_nested_tensors", "as_tensors"],
  ["as_ints", "as_int"],
  ["as_int_lists", "as_ints"],
  ["as_floats", "as_float"],
  ["as_float_lists", "as_floats"],
  ["as_bools", "as_bool"],
  ["as_strings", "as_string"],
  ["as_sym_ints", "as_sym_int"],
  ["as_sym_floats", "as_sym_float"],
  ["as_sym_bools", "as_sym_bool"],
]);

function constant(value: unknown, kind: Operand["kind"] = "other"): Operand {
  return { kind, read: () => value, slots: [], constant: value };
}

function named(name: unknown, kind: Operand["kind"], { slots }: Scope): Operand {
  const slot = slots.get(checkedString(name));
  if (slot === undefined) throw malformed(`the value ${describe(name)} is used before it is made`);
  return { kind, read: (frame) => frame.slots[slot], slots: [slot] };
}

function list(itemTag: string, values: unknown[], scope: Scope): Operand {
  const items = values.map((value) => operandOf({ [itemTag]: value }, scope));
  const kind = itemTag.endsWith("float") ? "float" : "other";
  const slots = items.flatMap((item) => item.slots);
  if (slots.length === 0) {
    return constant(
      items.map((item) => item.constant),
      kind,
    );
  }
  return { kind, read: (frame) => items.map((item) => item.read(frame)), slots };
}

/** A graph names its device wherever it makes a tensor, and has to follow the model when that moves. */
function device({ type, index }: DeviceJson, { home }: Scope): Operand {
  if (type === home) return { kind: "other", read: (frame) => frame.device, slots: [] };
  return constant(index === null ? type : `${type}:${index}`);
}

export function operandOf(argument: Argument, scope: Scope): Operand {
  const [tag, value] = unionOf(argument);
  const itemTag = LISTS.get(tag);
  if (itemTag) return list(itemTag, value as unknown[], scope);
  switch (tag) {
    case "as_tensor":
      return named((value as Name).name, "tensor", scope);
    case "as_name":
      return named(value, "other", scope);
    case "as_optional_tensor":
    case "as_sym_int":
    case "as_sym_bool":
      return operandOf(value as Argument, scope);
    case "as_sym_float":
      return { ...operandOf(value as Argument, scope), kind: "float" };
    case "as_none":
      return constant(null);
    case "as_int":
    case "as_bool":
    case "as_string":
      return constant(value);
    case "as_float": // the infinities and NaN are strings
      return constant(Number(value), "float");
    case "as_scalar_type":
      return constant(dtypeOf(value));
    case "as_memory_format":
      return constant(memoryFormatOf(value));
    case "as_layout":
      return constant(layoutOf(value));
    case "as_device":
      return device(value as DeviceJson, scope);
    default:
      throw new FormatError(`it has an argument of the kind ${describe(tag)}, which is not supported`);
  }
}

/** The name that an input or an output gives its value, the names of a list of tensors, or none for a constant. */
export function namesOf(argument: Argument): string | string[] | undefined {
  const [tag, value] = unionOf(argument);
  if (tag === "as_tensor") return checkedString((value as Name).name);
  if (tag === "as_tensors") return (value as Name[]).map(({ name }) => checkedString(name));
  if (tag === "as_name") return checkedString(value);
  return /^as_sym_(int|float|bool)$/.test(tag) ? namesOf(value as Argument) : undefined;
}
