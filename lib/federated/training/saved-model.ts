/** Saved tensors against the task's model: those of a pretrained model, or of a checkpoint. */
import { loadSafetensors, type nn } from "../../torch/index.js";
import type { Experiment } from "../experiment.js";
import { extrasOf } from "../tasks/built-in.js";

const MAX_NAMES = 3;

function listNames(names: string[]): string {
  const rest = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  return names.slice(0, MAX_NAMES).join(", ") + rest;
}

/** How `saved` differs from the module in names or shapes, as a clause, or `undefined` if it would load. */
export function describeMismatch(module: nn.Module, saved: nn.StateDict): string | undefined {
  const own = module.stateDict();
  const missing = Object.keys(own).filter((name) => !Object.hasOwn(saved, name));
  const extra = Object.keys(saved).filter((name) => !Object.hasOwn(own, name));
  const shapeOf = (state: nn.StateDict, name: string) => `[${state[name]!.shape.join(", ")}]`;
  const resized = Object.keys(own).find(
    (name) => Object.hasOwn(saved, name) && shapeOf(saved, name) !== shapeOf(own, name),
  );
  const problems = [
    missing.length > 0 && `it lacks ${listNames(missing)}`,
    extra.length > 0 && `the model has no ${listNames(extra)}`,
    resized && `its ${resized} has the shape ${shapeOf(saved, resized)}, not ${shapeOf(own, resized)}`,
  ];
  return problems.filter(Boolean).join("; ") || undefined;
}

export async function loadPretrained(
  { task, source }: Experiment,
  module: nn.Module,
  file: string,
): Promise<void> {
  const extras = extrasOf(task);
  const entries = Object.entries(await loadSafetensors(file)).flatMap(([name, tensor]) => {
    const ours = extras ? extras.renameTensor(name) : name;
    return ours === undefined ? [] : [[ours, tensor] as const];
  });
  const state = Object.fromEntries(entries);
  const mismatch = describeMismatch(module, state);
  if (mismatch) {
    throw new Error(
      `${source.locate(["model_config", "pretrained_model_path"])}: ${file} does not fit the task's model: ` +
        `${mismatch}. Check the task, and the sizes in model_config.`,
    );
  }
  module.loadStateDict(state);
}
