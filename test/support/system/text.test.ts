import { expect, test } from "vitest";
import { decodeText } from "#lib/support/system/text.js";

const TEXT = "café 漢 😀\r\n";

test.each([
  ["UTF-8", Buffer.from(TEXT)],
  ["UTF-8 with a mark", Buffer.from(`\uFEFF${TEXT}`)],
  ["UTF-16LE with a mark", Buffer.from(`\uFEFF${TEXT}`, "utf16le")],
  ["UTF-16BE with a mark", Buffer.from(`\uFEFF${TEXT}`, "utf16le").swap16()],
])("%s is read", (_, bytes) => {
  expect(decodeText(bytes, "a.txt")).toBe(TEXT);
});

test.each([
  ["Windows-1252", Buffer.from("café!", "latin1")],
  ["UTF-8 that is cut short", Buffer.from("é").subarray(0, 1)],
  ["UTF-16 with half a pair", Buffer.from("\uFEFF\uD83D!", "utf16le")],
])("%s is refused", (_, bytes) => {
  expect(() => decodeText(bytes, "a.txt")).toThrow("a.txt is not UTF-8 text. Save it as UTF-8.");
});
