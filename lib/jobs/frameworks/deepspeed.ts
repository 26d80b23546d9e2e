import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { stringifyJson } from "../../support/records/json.js";
import { decodeText } from "../../support/system/text.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import type { Check } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { checkPath } from "../../support/validation/path.js";
import { isObject } from "../../support/validation/records.js";
import { pytorch } from "./pytorch.js";
import type { FrameworkWrapper } from "./wrapper.js";

export interface DeepspeedOptions {
  /** DeepSpeed's config, or the path of a file on the driver that holds it. Each host gets a copy. */
  config?: Record<string, unknown> | string | URL;
}

const CONFIG_NAME = "deepspeed.json";

const checkConfig: Check = (name, value) => {
  if (typeof value === "string" || value instanceof URL) return checkPath(name, value);
  if (isObject(value)) return value;
  throw invalidArgument(name, "an object or a path", value);
};

function readBytes(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new Error(`DeepSpeed's config ${path} cannot be read (${code}). Check its path.`, { cause });
  }
}

const readConfig = (path: string) => decodeText(readBytes(path), `DeepSpeed's config ${path}`);

/** As `pytorch()`, with the flags that PySpark puts after the script's own: `--deepspeed --deepspeed_config FILE`. */
export function deepspeed(options: DeepspeedOptions = {}): FrameworkWrapper {
  const { config } = readOptions("deepspeed()", options, { config: checkConfig });
  return {
    name: "deepspeed",
    ...(config !== undefined && {
      files: (cwd) => ({
        [CONFIG_NAME]: typeof config === "string" ? readConfig(resolve(cwd, config)) : stringifyJson(config),
      }),
    }),
    command(place, entry) {
      const { argv, env } = pytorch().command(place, entry);
      const configFlag = config === undefined ? [] : ["--deepspeed_config", join(place.folder, CONFIG_NAME)];
      // DeepSpeed's own launcher sets these, and its CPU accelerator and its checkpoints read them.
      const ownVariables = {
        LOCAL_SIZE: String(place.localWorldSize),
        CROSS_RANK: String(place.nodeRank),
        CROSS_SIZE: String(place.numNodes),
      };
      return { argv: [...argv, "--deepspeed", ...configFlag], env: { ...env, ...ownVariables } };
    },
  };
}
