// A file does not record the mode that it was exported in, but dropout and BatchNorm give it away.

import type { Operand } from "./operands.js";

export type Mode = "training" | "evaluation";

/** The mode that this call would only be made in, if there is one. */
export function modeShownBy(target: string, given: Map<string, Operand>): Mode | undefined {
  const first = (...names: string[]) => names.map((name) => given.get(name)).find(Boolean);
  if (/\.bernoulli_?\./.test(target)) return "training"; // stochastic depth
  if (target.includes("_no_training.")) return "evaluation";
  if (Number(first("dropout_p")?.constant) > 0) return "training";

  const training = first("train", "training", "use_input_stats")?.constant;
  const matters = Number(first("p", "dropout")?.constant) > 0 || first("running_mean")?.kind === "tensor";
  if (!matters || typeof training !== "boolean") return undefined;
  return training ? "training" : "evaluation";
}
