// A node that calls an ATen operator. The file names the overload, so none is searched for when the node runs.

import { addon } from "../../addon/addon.js";
import type { OperatorSchema, ParameterSchema } from "../../addon/tensor-api.js";
import { describe } from "../../support/validation/arguments.js";
import { argumentBuffer, Tag } from "../dispatch/argument-buffer.js";
import { decoderFor, type Encoder, encoderFor } from "../dispatch/codecs.js";
import { withCallAdded } from "../dispatch/errors.js";
import { FormatError } from "../files/input.js";
import { retryingOutOfMemory } from "../memory.js";
import type { Frame, Operand } from "./operands.js";
import { malformed } from "./schema.js";

export interface AtenCall {
  /** Gives a value for each of the operator's results. */
  run(frame: Frame): unknown[];
  /** For each result, the argument that an in-place operator hands back as that result. */
  handedBack: (Operand | undefined)[];
  written: Operand[];
}

const schemasByName = new Map<string, OperatorSchema[]>();

export function unknownOperator(target: string): FormatError {
  return new FormatError(
    `it calls the operator ${describe(target)}, which is not supported. Only libtorch ${addon.torchVersion}'s own ` +
      "ATen operators, torch.cond, and regions of no_grad or autocast can run",
  );
}

function findOverload(target: string): [name: string, schema: OperatorSchema] {
  const [, name = "", overload] = /^torch\.ops\.aten\.(\w+)\.(\w+)$/.exec(target) ?? [];
  const schemas = schemasByName.get(name) ?? addon.operatorSchemas(name);
  const schema = schemas.find((each) => (each.overload || "default") === overload);
  if (!schema) throw unknownOperator(target);
  schemasByName.set(name, schemas);
  return [name, schema];
}

function encoderOf({ type, length }: ParameterSchema, { kind, constant }: Operand): Encoder {
  if (/^Tensor\??$/.test(type) && kind !== "tensor" && constant !== null) {
    const encodeNumber = encoderFor(kind === "float" ? "float" : "Scalar");
    return (value) => argumentBuffer.put(Tag.operand, 0) && encodeNumber(value);
  }
  const encode = encoderFor(kind === "float" ? type.replace(/^Scalar\b/, "float") : type, length);
  // Python takes True for 1, and 1 for True.
  if (/^bool\??$/.test(type)) return (value) => encode(typeof value === "number" ? value !== 0 : value);
  if (!/^(int|SymInt|float)\??$/.test(type)) return encode;
  return (value) => encode(typeof value === "boolean" ? Number(value) : value);
}

export function atenCall(target: string, given: Map<string, Operand>): AtenCall {
  const [name, { id, parameters, results }] = findOverload(target);
  for (const key of given.keys()) {
    if (!parameters.some((parameter) => parameter.name === key))
      throw new FormatError(`it gives ${target} the argument ${describe(key)}, which this libtorch's lacks`);
  }
  const operands = parameters.map((parameter) => given.get(parameter.name));
  const writers = parameters.map((parameter, i): ((frame: Frame) => void) => {
    const operand = operands[i];
    if (!operand && !parameter.hasDefault) throw malformed(`a call of ${target} lacks its ${parameter.name}`);
    if (!operand) return () => argumentBuffer.put(Tag.default, 0);
    const encode = encoderOf(parameter, operand);
    return (frame) => {
      const value = operand.read(frame);
      if (encode(value)) return;
      throw new TypeError(
        `The ${parameter.name} of ${target} is a ${parameter.type}, not ${describe(value)}.`,
      );
    };
  });
  const decoders = results.map(({ type, parameter }) => (parameter < 0 ? decoderFor(type) : () => undefined));

  return {
    handedBack: results.map(({ parameter }) => operands[parameter]),
    written: operands.filter((operand, i): operand is Operand => parameters[i]!.written && Boolean(operand)),
    run(frame) {
      argumentBuffer.begin(id);
      for (const write of writers) write(frame);
      try {
        const returned = retryingOutOfMemory(argumentBuffer.call);
        if (decoders.length === 1) return [decoders[0]!(returned)];
        return decoders.map((decode, i) => decode((returned as unknown[])[i]));
      } catch (error) {
        const args = [...given.values()].map((operand) => operand.read(frame));
        throw withCallAdded(error, name, { args, count: args.length, keywords: undefined });
      }
    },
  };
}
