import { parse } from "node:path";
import { toPath } from "../../support/validation/path.js";
import type { TorchDistributor } from "../../jobs/launcher/distributor.js";
import type { Job } from "../../jobs/launcher/job.js";
import type { StartOptions } from "../../jobs/launcher/options.js";
import { type ModuleExport, resolveTarget } from "../../jobs/launcher/target.js";
import type { Config as AnyConfig } from "../../support/records/values.js";
import { safeName } from "../storage/names.js";

/** A function gets its trial's config as its argument. A file finds it in its context. */
export type Trainable<Config = AnyConfig> = ((config: Config) => unknown) | string | URL | ModuleExport;

const isFile = (trainable: unknown): trainable is string | URL =>
  typeof trainable === "string" || trainable instanceof URL;

/** Throws what every trial's job would, such as for a missing file or a closure that cannot travel. */
export function checkTrainable(trainable: Trainable, cwd: string | URL = "."): void {
  resolveTarget(trainable, [], toPath("cwd", cwd));
}

/** For the names of folders. */
export function trainableName(trainable: Trainable): string {
  const name =
    typeof trainable === "function"
      ? trainable.name
      : parse(String(isFile(trainable) ? trainable : (trainable.export ?? trainable.module))).name;
  return safeName(name).slice(0, 40) || "trainable";
}

export function startTrainable(
  distributor: TorchDistributor,
  trainable: Trainable,
  options: Omit<StartOptions, "args">,
): Job {
  return distributor.start(trainable as ModuleExport, {
    ...options,
    args: isFile(trainable) ? [] : [options.config],
  });
}
