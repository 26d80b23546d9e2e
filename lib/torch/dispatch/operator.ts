import { addon } from "../../native/addon.js";
import type { OperatorSchema } from "../../native/tensor-api.js";
import { describe } from "../../validation/arguments.js";
import { checkOptions } from "../../validation/options.js";
import { makeRoom } from "../memory.js";
import { isTensor } from "../tensor.js";
import { mismatch } from "./codecs.js";
import { type Keywords, Overload } from "./overload.js";
import { byPreference, camelCase, isPublic } from "./signature.js";

export type Operator = (...args: unknown[]) => unknown;

function isKeywords(value: unknown): value is Keywords {
  if (typeof value !== "object" || value === null || isTensor(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function noOverloadFits(name: string, overloads: Overload[], args: unknown[], keywords?: Keywords): Error {
  const label = `${camelCase(name)}()`;
  checkOptions(label, keywords ?? {}, [...new Set(overloads.flatMap((overload) => overload.keywords))]);
  const received = [...args, ...(keywords ? [keywords] : [])].map((value) =>
    isTensor(value) ? "Tensor" : describe(value),
  );
  const expected = overloads.map(({ schema }) => `\n  ${schema.text.replace(/^[^(]*/, "")}`);
  return new TypeError(
    `${label} received (${received.join(", ")}), but expected one of:${expected.join("")}`,
  );
}

/**
 * The ATen operator `name` (`add`, `log_softmax`) as a function of PyTorch's positional arguments and then an
 * optional object of keywords. `include` narrows its overloads. Schemas are read on the first call.
 */
export function operator(name: string, include: (schema: OperatorSchema) => boolean = () => true): Operator {
  let overloads: Overload[] | undefined;
  return (...args) => {
    overloads ??= addon
      .operatorSchemas(name)
      .filter(include)
      .sort(byPreference)
      .map((schema) => new Overload(schema));
    makeRoom();
    while (args.length > 0 && args[args.length - 1] === undefined) args.pop();
    const keywords = isKeywords(args[args.length - 1]) ? (args.pop() as Keywords) : undefined;
    for (const overload of overloads) {
      const result = overload.call(args, keywords);
      if (result !== mismatch) return result;
    }
    throw noOverloadFits(name, overloads, args, keywords);
  };
}

/** The safe overloads of `name`, as the type that the caller declares for them. */
export function publicOperator<Typed = Operator>(name: string): Typed {
  return operator(name, isPublic) as Typed;
}
