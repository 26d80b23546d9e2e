/** The token, certificates and key that a server and its clients are given. No message ever shows their content. */
import { readFileSync } from "node:fs";
import { decodeText } from "../../support/system/text.js";

/** `what` names the file for a message. */
export function readCredential(what: string, path: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    throw new Error(`The ${what} ${path} cannot be read (${(error as NodeJS.ErrnoException).code}).`);
  }
  // A token may be raw random bytes, which both sides read alike, and PEM allows any text between its blocks.
  return decodeText(bytes, path, { fatal: false }).trim();
}

export function readToken(path: string): string {
  const token = readCredential("token file", path);
  if (/^[^\r\n]+$/.test(token)) return token;
  throw new Error(`The token file ${path} must hold the token on one line, and nothing else.`);
}
