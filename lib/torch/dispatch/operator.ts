import { addon } from "../../native/addon.js";
import type { OperatorSchema } from "../../native/tensor-api.js";
import { makeRoom } from "../memory.js";
import { isTensor } from "../tensor.js";
import { noOverloadFits, withCallAdded } from "./errors.js";
import { type Call, fits, type Keywords, Overload } from "./overload.js";
import { publicSignatures, type Signature, signaturesOf } from "./signature.js";

export type Operator = (...args: unknown[]) => unknown;

export function isPlainObject(value: unknown): value is Keywords {
  if (typeof value !== "object" || value === null || isTensor(value) || Array.isArray(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

function callOf(args: unknown[]): Call {
  let count = args.length;
  let keywords: Keywords | undefined;
  for (; count > 0; count--) {
    const last = args[count - 1];
    if (keywords === undefined && isPlainObject(last)) keywords = last;
    else if (last !== undefined) break;
  }
  return { args, count, keywords };
}

/** Schemas are read on the first call, which keeps importing the package quick. */
function bind(name: string, signatures: (schemas: OperatorSchema[]) => Signature[]): Operator {
  let overloads: Overload[] | undefined;
  return (...args) => {
    overloads ??= signatures(addon.operatorSchemas(name)).map((signature) => new Overload(signature));
    makeRoom();
    const call = callOf(args);
    for (let i = 0; i < overloads.length; i++) {
      if (overloads[i]!.encode(call) !== fits) continue;
      try {
        return overloads[i]!.run(call);
      } catch (error) {
        throw withCallAdded(error, name, call);
      }
    }
    throw noOverloadFits(name, overloads, call);
  };
}

/**
 * The ATen operator `name` (`add`, `log_softmax`) as a function of PyTorch's positional arguments and then an
 * optional object of keywords. `include` narrows its overloads.
 */
export function operator(name: string, include: (schema: OperatorSchema) => boolean = () => true): Operator {
  return bind(name, (schemas) => signaturesOf(name, schemas.filter(include)));
}

/** The same, but only what is safe to hand to users, as the type that the caller declares for it. */
export function publicOperator<Typed = Operator>(name: string): Typed {
  return bind(name, (schemas) => publicSignatures(name, schemas)) as Typed;
}
