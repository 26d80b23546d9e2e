/** The token, certificates and key that a server and its clients are given. No message ever shows their content. */
import { readFileSync } from "node:fs";

/** `what` names the file for a message. Windows PowerShell's `>` writes UTF-16. */
export function readCredential(what: string, path: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    throw new Error(`The ${what} ${path} cannot be read (${(error as NodeJS.ErrnoException).code}).`);
  }
  return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8").trim();
}

export function readToken(path: string): string {
  const token = readCredential("token file", path);
  if (/^[^\r\n]+$/.test(token)) return token;
  throw new Error(`The token file ${path} must hold the token on one line, and nothing else.`);
}
