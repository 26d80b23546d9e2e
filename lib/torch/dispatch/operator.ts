import type { OperatorSchema } from "../../addon/tensor-api.js";
import { bind, type Operator } from "./bind.js";
import { guards } from "./guards.js";
import { publicSignatures, signaturesOf } from "./signature.js";

export type { Operator } from "./bind.js";

/**
 * The ATen operator `name` (`add`, `log_softmax`) as a function of PyTorch's positional arguments and then an
 * optional object of keywords. `include` narrows its overloads.
 */
export function operator(name: string, include: (schema: OperatorSchema) => boolean = () => true): Operator {
  return bind(name, (_, schemas) => signaturesOf(name, schemas.filter(include)));
}

/** The same, but only what is safe to hand to users, as the type that the caller declares for it. */
export function publicOperator<Typed = Operator>(name: string): Typed {
  return bind(name, publicSignatures, guards[name]) as Typed;
}
