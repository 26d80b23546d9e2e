import { checkAddress } from "../../../support/system/addresses.js";
import { type Check, checkBoolean, checkWords, integerFrom } from "../../../support/validation/checks.js";
import { checkPath } from "../../../support/validation/path.js";

/** What the clusters have in common whose engine is a command that starts our agents, which then dial the driver. */
export interface EngineOptions {
  /** The engine's own program, if the PATH has none or the wrong one. */
  program?: string;
  /** More arguments for it. */
  args?: readonly string[];
  /** The folder of this package on the hosts. The default is the driver's, or else the one on their PATH. */
  packagePath?: string;
  /** The hosts see the driver's files at the same paths. Ranks then run in `cwd` itself, and not in a copy. */
  sharedFiles?: boolean;
  /** What the hosts dial to reach the driver: a host, or `host:port`. By default they try each of its addresses. */
  driverAddress?: string;
  /** The port that the driver listens on. The default is a free one. */
  driverPort?: number;
}

export const ENGINE_CHECKS: Record<keyof EngineOptions, Check> = {
  program: checkPath,
  args: checkWords,
  packagePath: checkPath,
  sharedFiles: checkBoolean,
  driverAddress: checkAddress,
  driverPort: integerFrom(0, 65535),
};
