import { appendFileSync, cpSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { LineWriter, readLines, toLine } from "#lib/support/records/json-files.js";
import { parseJson, stringifyJson } from "#lib/support/records/json.js";
import { lockFolder } from "#lib/support/records/lock.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { selectCheckpoints } from "#lib/tune/storage/checkpoints.js";
import { csvLine } from "#lib/tune/storage/csv.js";
import { ResultGrid, Tuner } from "torch-distributor/tune";
import { useSandbox } from "../helpers/sandbox.js";
import { losses, storeSweep } from "./helpers/stored.js";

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
    expect(parseJson(stringifyJson(data, indent))).toEqual(data);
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

test("text stays text in a CSV", () => {
  const line = csvLine(["=1+1", " @x", "-2", -2, NaN, 'a,"b"\n', "a;=b", [1, 2], null]);
  expect(line).toBe(`'=1+1,' @x,'-2,-2,NaN,"a,""b""\n","a;=b","[1,2]",\n`);
});

test("the best checkpoints are kept, and the latest", () => {
  const checkpoints = [3, NaN, 1, 1, undefined, 2].map((loss, index) => [index, { loss }]);
  const kept = (config) => selectCheckpoints(checkpoints, config).map(([index]) => index);
  expect(kept({})).toEqual([0, 1, 2, 3, 4, 5]);
  expect(kept({ numToKeep: 2 })).toEqual([4, 5]);
  expect(kept({ numToKeep: 2, checkpointScoreAttribute: "loss" })).toEqual([0, 5]);
  expect(kept({ numToKeep: 1, checkpointScoreAttribute: "loss", checkpointScoreOrder: "min" })).toEqual([
    3, 5,
  ]);
});

test("a lock holds its own folder, not a copy, and another host's holds until it is stale", () => {
  const [folder, copy] = [sandbox.path("tmp"), sandbox.path("copy")];
  const lock = lockFolder(folder, "sweep");
  expect(() => lockFolder(folder, "sweep")).toThrow(`in process ${process.pid}`);
  cpSync(folder, copy, { recursive: true });
  lockFolder(copy, "sweep")[Symbol.dispose]();
  lock[Symbol.dispose]();

  const foreign = sandbox.write("copy/.lock-elsewhere-1-1-1-a", "");
  expect(() => lockFolder(copy, "sweep")).toThrow("on another host");
  utimesSync(foreign, 0, 0);
  lockFolder(copy, "sweep")[Symbol.dispose]();
  expect(readdirSync(copy)).toEqual([]);
});

test("a sweep that version 1 stored opens, and goes on", async () => {
  cpSync(new URL("fixtures/version-1", import.meta.url), sandbox.path("old"), { recursive: true });
  const before = await ResultGrid.load(sandbox.path("old"));
  expect([...before].map(({ status }) => status)).toEqual(["TERMINATED", "ERROR", "RUNNING"]);
  expect(before.getBestResult()).toMatchObject({
    config: { model: { width: 1 } },
    metrics: { eval: { loss: 0.5 } },
  });
  expect(before.errors[0]).toMatchObject({ reason: "failed", rank: 0, cause: { message: "too wide" } });
  expect(basename(before[2].checkpoint)).toBe("checkpoint_000000");

  const after = await Tuner.restore(sandbox.path("old"), () => ({ eval: { loss: 0 } }), {
    verbose: false,
  }).fit();
  expect(after.getBestResult().history.map((report) => report.training_iteration)).toEqual([1, 2]);
  expect(after.getBestResult().config).toEqual(before[2].config);
});

test.each(["\n", "\r\n", "\r"])(
  "the last failure is read from an error.txt whose lines end in %j",
  async (end) => {
    const failure = (number, last) => [
      `Failure # ${number} (occurred at noon)`,
      "Traceback (most recent call last):",
      last,
      "",
    ];
    sandbox.write("ray/trial/params.json", "{}");
    sandbox.write(
      "ray/trial/error.txt",
      [...failure(1, "OSError: old"), ...failure(2, "ValueError: new")].join(end),
    );
    expect((await ResultGrid.load(sandbox.path("ray"))).errors.map(String)).toEqual(["ValueError: new"]);
  },
);

test("a state of a later version, or one that points outside its folder, is refused", async () => {
  const { experimentPath } = await storeSweep(sandbox.path("sweep"), [losses(1)]);
  appendFileSync(sandbox.path("sweep/sweep.jsonl"), toLine({ id: "t0", folder: "../t0" }));
  await expect(ResultGrid.load(experimentPath)).rejects.toThrow("'t0': its folder cannot be '../t0'");
  sandbox.write("sweep/sweep.jsonl", toLine({ version: 2 }));
  await expect(ResultGrid.load(experimentPath)).rejects.toThrow("Upgrade torch-distributor");
});
