function encodingOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  return bytes[0] === 0xfe && bytes[1] === 0xff ? "utf-16be" : "utf-8";
}

/**
 * A user's file as text, without its byte order mark: UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
 * What is neither is replaced, or with `fatal` is a TypeError.
 */
export function decodeText(bytes: Uint8Array, options?: { fatal: boolean }): string {
  return new TextDecoder(encodingOf(bytes), options).decode(bytes);
}
