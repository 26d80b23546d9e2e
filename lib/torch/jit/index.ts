import { statSync } from "node:fs";
import { addon } from "../../addon/addon.js";
import { orNull } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { checkDevice, type Device } from "../dtype.js";
import { rightLoaderFor } from "../files/formats.js";
import { makeRoomForObject } from "../memory.js";
import { moduleFrom, type ScriptModule } from "./module.js";

export type { ScriptModule };

/**
 * Opens a model that Python's `torch.jit.save` wrote, as a module that you can train. Such a file is a program: load
 * only one that you trust.
 *
 * @param path The TorchScript file.
 * @param options `mapLocation` is the device for its tensors, in place of the one that they were saved from.
 *
 * @example
 * const logits = torch.jit.load("model.pt", { mapLocation: "cpu" }).forward(images);
 */
export function load(path: string | URL, options: { mapLocation?: Device } = {}): ScriptModule {
  const file = toPath("path", path);
  const { mapLocation = null } = readOptions("jit.load()", options, { mapLocation: orNull(checkDevice) });
  const misplaced = () => {
    const advice = rightLoaderFor(file, "script");
    return advice && `Could not load ${file} as TorchScript: ${advice}.`;
  };
  if (!statSync(file).isFile()) throw new Error(misplaced() ?? `${file} is not a file.`);
  makeRoomForObject();
  try {
    return moduleFrom(addon.loadScriptModule(file, mapLocation));
  } catch (cause) {
    throw new Error(
      misplaced() ??
        `Could not load ${file} as TorchScript, which is what torch.jit.save() writes and torch.save() does not. ` +
          `libtorch says: ${(cause as Error).message}`,
      { cause },
    );
  }
}
