import { ownRequire } from "./package.js";

// Loaded at the first use, since most jobs read no text and it would add to every launch.
const encodings = () =>
  ownRequire("@exodus/bytes/encoding-lite.js") as typeof import("@exodus/bytes/encoding-lite.js");

function notText(name: string, cause: unknown): TypeError {
  return new TypeError(`${name} is not UTF-8 text. Save it as UTF-8.`, { cause });
}

/**
 * A user's file as text, without its byte order mark: UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
 * Any other bytes are an error, in which `name` stands for the file, or without `fatal` become U+FFFD.
 */
export function decodeText(bytes: Uint8Array, name: string, { fatal = true } = {}): string {
  const { getBOMEncoding, TextDecoder } = encodings();
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal }).decode(bytes);
  } catch (cause) {
    throw notText(name, cause);
  }
}

/** For a UTF-8 file that is read in chunks. A character whose last bytes never come is left out. */
export function chunkDecoder(name: string): (chunk: Uint8Array) => string {
  const decoder = new (encodings().TextDecoder)("utf-8", { fatal: true });
  return (chunk) => {
    try {
      return decoder.decode(chunk, { stream: true });
    } catch (cause) {
      throw notText(name, cause);
    }
  };
}

/** Turns CRLF and CR into LF. */
export const withPlainLineBreaks = (text: string): string => text.replaceAll(/\r\n?/g, "\n");
