import { describe } from "../../support/validation/arguments.js";
import type { Untransferable } from "../codecs.js";

/** How a value is reached from its holder: by a key, as a variable that a function captures, or as labelled. */
export type Step = PropertyKey | { mapKey: unknown } | { variable: string } | { label: string };

export interface ReferenceChain {
  holder: ReferenceChain | undefined;
  step: Step;
}

const MAX_STEPS_SHOWN = 24;

export function refusal({ message, advice }: Untransferable, chain: ReferenceChain | undefined): TypeError {
  const steps: string[] = [];
  for (let at = chain; at; at = at.holder) steps.push(formatStep(at.step));
  steps.reverse();
  if (steps.length > MAX_STEPS_SHOWN)
    steps.splice(MAX_STEPS_SHOWN / 2, steps.length - MAX_STEPS_SHOWN, " … ");
  return new TypeError(
    `Cannot send ${message} to another process. It is reached through ${steps.join("")}. ${advice}`,
  );
}

function formatStep(step: Step): string {
  if (typeof step === "object" && "mapKey" in step) return `.get(${describe(step.mapKey)})`;
  if (typeof step === "object") return "variable" in step ? ` → ${step.variable}` : step.label;
  if (typeof step !== "string" || /^\d+$/.test(step)) return `[${String(step)}]`;
  return /^[\p{ID_Start}$_#][\p{ID_Continue}$]*$/u.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
}
