import { checkAddress } from "../../../support/system/addresses.js";
import { invalidArgument } from "../../../support/validation/arguments.js";
import { integerFrom, MAX_DURATION_MS } from "../../../support/validation/checks.js";
import { required, type Rule } from "../../../support/validation/options.js";
import { checkPath } from "../../../support/validation/path.js";

/** How to reach a machine that runs `torch-distributor serve`. */
export interface ServerAccess {
  /** A host, or `host:port`. The default port is 50052. */
  address: string;
  /** The server's token. Give this or `tokenFile`. */
  token?: string;
  tokenFile?: string;
  /** The server's certificate or its authority's: PEM, or a file's path. The default is Node's list of authorities. */
  ca?: string | Uint8Array;
  /** How long the server may be out of reach before it counts as lost. The default is 20 seconds. */
  serverTimeoutMs?: number;
}

/** Runs all ranks on that one machine. */
export interface RemoteOptions extends ServerAccess {
  kind: "remote";
}

export const REMOTE_CHECKS: Record<keyof ServerAccess, Rule> = {
  address: required(checkAddress),
  token(name, value) {
    // Unlike other bad arguments, this one is not shown.
    if (typeof value !== "string" || value.trim() === "")
      throw new TypeError(`Expected ${name} to be a string that is not empty.`);
  },
  tokenFile: checkPath,
  ca(name, value) {
    if (!(value instanceof Uint8Array) && (typeof value !== "string" || value === ""))
      throw invalidArgument(name, "a certificate in PEM, or the path of one", value);
  },
  serverTimeoutMs: integerFrom(2000, MAX_DURATION_MS),
};

export function checkOneToken({ token, tokenFile }: ServerAccess): void {
  if ((token === undefined) === (tokenFile === undefined))
    throw new TypeError("The server demands its token. Give one of token and tokenFile.");
}
