import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { ones } from "torch-distributor/torch";
import { expect, test } from "vitest";
import { streamChannel } from "#lib/protocol/channel.js";
import { fromErrorRecord, readErrorFile, toErrorRecord, writeErrorFile } from "#lib/protocol/error-file.js";
import { decodeMetrics, encodeMetrics } from "#lib/protocol/metrics.js";
import { temporaryFolder } from "../helpers/folders.js";

const folder = temporaryFolder();
const errorFile = join(folder, "error.json");

test("a channel delivers its messages however the bytes are cut, and then says that it closed", async () => {
  const messages = fc.array(fc.record({ text: fc.string({ unit: "binary" }) }, { noNullPrototype: true }));
  const property = fc.asyncProperty(messages, fc.integer({ min: 1, max: 9 }), async (sent, size) => {
    const [written, read] = [new PassThrough({ highWaterMark: 2 ** 20 }), new PassThrough()];
    const [sender, receiver] = [streamChannel(written), streamChannel(read)];
    for (const message of sent) await sender.send(message);
    const bytes = written.read() ?? Buffer.alloc(0);
    void (async () => {
      for (let at = 0; at < bytes.length; at += size)
        await new Promise((next) => read.write(bytes.subarray(at, at + size), next));
      read.end();
    })();
    for (const message of sent) expect(await receiver.receive()).toEqual(message);
    await expect(receiver.receive()).rejects.toThrow("closed");
  });
  await fc.assert(property, { seed: 1 });
});

test("metrics make the round trip", () => {
  const leaf = fc.oneof(
    fc.double().map((x) => x + 0),
    fc.bigInt(),
    fc.bigInt({ min: -9n, max: 9n }),
    fc.string(),
    fc.boolean(),
    fc.constant(null),
  );
  const key = fc.oneof(fc.string(), fc.constantFrom("$number", "$bigint", "__proto__"));
  const metrics = fc.dictionary(key, fc.oneof(leaf, fc.array(leaf), fc.dictionary(key, leaf)));
  fc.assert(
    fc.property(metrics, (given) => {
      expect(decodeMetrics(encodeMetrics(given))).toEqual(given);
    }),
    { seed: 1 },
  );
  expect(decodeMetrics(encodeMetrics({ curve: Float32Array.of(1, NaN) }))).toEqual({ curve: [1, NaN] });
  expect(() => encodeMetrics({ bulk: "x".repeat(2 ** 24) })).toThrow("16 MiB");
});

test("metrics are what Python's json module reads and writes", () => {
  const metrics = { price: { $number: "12" }, loss: NaN, floor: -Infinity };
  expect(encodeMetrics(metrics)).toBe('{"price":{"$number":"12"},"loss":NaN,"floor":-Infinity}');
  expect(decodeMetrics('{"a": Infinity, "b": 18446744073709551616, "c": 1e+20}')).toEqual({
    a: Infinity,
    b: 2n ** 64n,
    c: 1e20,
  });
});

test("a value that cannot be reported is named by its whole key", () => {
  expect(encodeMetrics({ eval: { loss: ones([1]) } })).toBe('{"eval":{"loss":1}}');
  for (const value of [ones([2]), new Map(), () => {}, Symbol("s")])
    expect(() => encodeMetrics({ eval: { b: [value] } })).toThrow('The metric "eval/b/0" cannot be reported');
});

test("an error keeps its name, stack, members and causes, even in a cycle", () => {
  const error = Object.assign(new AggregateError([new TypeError("one"), "two"], "both"), {
    name: "Mine",
    step: 3,
  });
  error.cause = error;
  writeErrorFile(errorFile, toErrorRecord(error));
  const copy = fromErrorRecord(readErrorFile(errorFile).error);
  expect(copy).toMatchObject({
    name: "Mine",
    message: "both",
    stack: error.stack,
    step: 3,
    cause: { step: 3 },
  });
  expect(copy.errors.map(String)).toEqual(["TypeError: one", "Error: two"]);
  expect(JSON.parse(readFileSync(errorFile, "utf8")).message).toMatchObject({
    message: "Mine: both",
    extraInfo: { py_callstack: error.stack, timestamp: expect.stringMatching(/^\d+$/) },
  });
});

test.each([
  [
    '{"message":{"message":"ValueError: a","extraInfo":{"py_callstack":"T\\n"}}}',
    { name: "ValueError", stack: "T" },
  ],
  ['\ufeff{"message":"it broke","timestamp":1}\r\n', { name: "Error", message: "it broke" }],
  ['{"message":{"mess', undefined],
  ['{"message":{}}', undefined],
  ["null", undefined],
  ["", undefined],
])("the error file %j is read as far as it can be", (text, expected) => {
  writeFileSync(errorFile, text);
  expect(readErrorFile(errorFile)?.error).toEqual(expected && expect.objectContaining(expected));
});
