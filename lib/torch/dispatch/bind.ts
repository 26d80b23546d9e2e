import { addon } from "../../addon/addon.js";
import type { OperatorSchema } from "../../addon/tensor-api.js";
import { isRecord } from "../../support/validation/records.js";
import { makeRoom } from "../memory.js";
import { isTensor } from "../tensor.js";
import { noOverloadFits, withCallAdded } from "./errors.js";
import { type OperatorArguments, fits, type Keywords, Overload } from "./overload.js";
import type { Signature } from "./signature.js";

export type Operator = (...args: unknown[]) => unknown;

/** Takes a call's arguments by name, once their types are known to fit, and throws if it must not be made. */
export type Guard = (args: Keywords) => void;

function splitArguments(args: unknown[]): OperatorArguments {
  let count = args.length;
  let keywords: Keywords | undefined;
  for (; count > 0; count--) {
    const last = args[count - 1];
    if (keywords === undefined && !isTensor(last) && isRecord(last)) keywords = last;
    else if (last !== undefined) break;
  }
  return { args, count, keywords };
}

/** Schemas are read on the first call, which keeps importing the package quick. */
export function bind(
  name: string,
  signatures: (name: string, schemas: OperatorSchema[]) => Signature[],
  guard?: Guard,
): Operator {
  let overloads: Overload[] | undefined;
  return (...args) => {
    overloads ??= signatures(name, addon.operatorSchemas(name)).map((signature) => new Overload(signature));
    makeRoom();
    const call = splitArguments(args);
    for (let i = 0; i < overloads.length; i++) {
      const overload = overloads[i]!;
      if (overload.encode(call) !== fits) continue;
      try {
        if (guard !== undefined) {
          guard(overload.argumentsByName(call));
          overload.encode(call); // the guard's own calls have used the argument buffer
        }
        return overload.run(call);
      } catch (error) {
        throw withCallAdded(error, name, call);
      }
    }
    throw noOverloadFits(name, overloads, call);
  };
}
