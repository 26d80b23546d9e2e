import { symlinkSync, writeFileSync } from "node:fs";
import { LineWriter, readLines, readObject, toLine } from "#lib/support/records/json-files.js";
import { parseJson, stringifyJson } from "#lib/support/records/json.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

async function linesOf(path) {
  const entries = [];
  await readLines(path, (entry) => entries.push(entry));
  return entries;
}

test("JSON keeps NaN, infinities and big integers, and text that looks like them", () => {
  const text = fc.string({
    unit: fc.constantFrom("NaN", "-Infinity", '"', "\\", " ", ":", "9007199254740993", "é\n"),
  });
  const big = fc.bigInt({ min: 2n ** 53n, max: 2n ** 70n }).chain((n) => fc.constantFrom(n, -n));
  const leaf = fc.oneof(
    fc.double().map((x) => x + 0),
    fc.constantFrom(NaN, Infinity, -Infinity, null),
    big,
    text,
  );
  const value = fc.dictionary(text, fc.oneof(leaf, fc.array(leaf)));
  const holds = (data, indent) => {
    expect(parseJson(stringifyJson(data, { indent }))).toEqual(data);
  };
  fc.assert(fc.property(value, fc.constantFrom(0, 2), holds), { seed: 1, numRuns: 300 });
  expect(stringifyJson([NaN, -Infinity, 2n ** 64n])).toBe("[NaN,-Infinity,18446744073709551616]");
});

test("wherever a last line is torn, only it is lost, and the next is whole", async () => {
  const [first, second] = [{ a: 1 }, { é: { b: NaN } }];
  const bytes = Buffer.from(toLine(second));
  const path = sandbox.path("lines");
  for (let length = 0; length <= bytes.length; length++) {
    writeFileSync(path, Buffer.concat([Buffer.from(toLine(first)), bytes.subarray(0, length)]));
    const kept = length >= bytes.length - 1 ? [first, second] : [first];
    expect(await linesOf(path)).toEqual(kept);
    const writer = await LineWriter.open(path);
    await writer.append({ c: 3 });
    await writer.close();
    expect(await linesOf(path)).toEqual([...kept, { c: 3 }]);
  }
});

test("a file that an editor saved reads the same, and damage is named", async () => {
  expect(await linesOf(sandbox.write("a", '\uFEFF{"a": NaN}\r\n\r\n {"a": 2}'))).toEqual([
    { a: NaN },
    { a: 2 },
  ]);
  await expect(linesOf(sandbox.write("b", '{}\n{"a"\n{}\n'))).rejects.toThrow(
    `Line 2 of ${sandbox.path("b")}`,
  );
});

test("only whole integers become bigints, and a mistake after a NaN is placed truly", () => {
  expect(
    parseJson("[0.12345678901234567, 12345678901234567e1, 12345678901234567.5, -12345678901234567]"),
  ).toEqual([
    ...["0.12345678901234567", "12345678901234567e1", "12345678901234567.5"].map(Number),
    -12345678901234567n,
  ]);
  expect(() => parseJson("[NaN, 1 2]")).toThrow(/position 8\b/);
});

test("a list on one line is refused, not taken for a torn line", async () => {
  await expect(linesOf(sandbox.write("list", '[{"a": 1}, {"a": 2}]'))).rejects.toThrow("Line 1 of");
});

test("lines that end in CR are read, and kept when one is added", async () => {
  const path = sandbox.write("lines", '{"a": 1}\r{"a": 2}\r{"a"');
  expect(await linesOf(path)).toEqual([{ a: 1 }, { a: 2 }]);
  const writer = await LineWriter.open(path);
  await writer.append({ a: 3 });
  await writer.close();
  expect(await linesOf(path)).toEqual([{ a: 1 }, { a: 2 }, { a: 3 }]);
});

test("bytes that are not UTF-8 are refused, never replaced", async () => {
  const path = sandbox.write("latin", Buffer.from('{"name": "café"}\n', "latin1"));
  await expect(linesOf(path)).rejects.toThrow(`${path} is not UTF-8 text`);
  await expect(readObject(path)).rejects.toThrow(`${path} is not UTF-8 text`);
});

test("a file that cannot be reached is an error, where a missing one is empty", async () => {
  symlinkSync("loop", sandbox.path("loop"));
  await expect(linesOf(sandbox.path("loop/lines"))).rejects.toThrow("ELOOP");
  expect(await linesOf(sandbox.path("absent/lines"))).toEqual([]);
});
