import { warnOnce } from "../support/validation/warnings.js";
import { CodeEncoder } from "./closures/code-encoder.js";
import { GraphWriter } from "./encode/writer.js";
import { type ProjectOptions, projectRootOf } from "./project.js";

export interface PackOptions extends ProjectOptions {
  /**
   * Set this for a rank's result, which only the driver reads: a class that came from the driver is then
   * just named. Otherwise its code and all that it captures go too, for a reader that has never seen it.
   */
  reply?: boolean;
}

export interface Packed {
  /** Written one after another, these make the file that `unpackFile()` reads. */
  chunks: Uint8Array[];
  /** The user's own modules that the values import directly, as absolute paths. */
  localFiles: string[];
}

function packOnce(roots: Record<string, unknown>, options: PackOptions, copiesViteModules: boolean): Packed {
  const { reply = false } = options;
  const writer = new GraphWriter();
  using code = new CodeEncoder(writer, projectRootOf(options), reply, copiesViteModules);
  try {
    writer.write(roots, code);
  } catch (error) {
    const needs = [...code.modules.copiedFor];
    if (!(error instanceof TypeError) || needs.length === 0) throw error;
    const why = ({ text }: (typeof needs)[number]) =>
      `${text}, and a rank has no Vite, so that module must go by value.`;
    const fatal = needs.find(({ isFatal }) => isFatal);
    if (fatal) throw new TypeError(`${error.message} ${why(fatal)}`);
    const packed = packOnce(roots, options, false);
    warnOnce(`${why(needs[0]!)} ${error.message} Each rank imports it instead, and may get something else.`);
    return packed;
  }
  return { chunks: writer.toChunks(code.modules.loading(reply)), localFiles: [...code.modules.localFiles] };
}

/**
 * Takes a snapshot of any values, functions included: imports go by reference, and the rest by value.
 * Throws a TypeError, with the chain of variables from the root's key, for what cannot travel.
 */
export function pack(roots: Record<string, unknown>, options: PackOptions = {}): Packed {
  return packOnce(roots, options, true);
}
