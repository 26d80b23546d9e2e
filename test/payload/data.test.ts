import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { deserializeData, pack, registerCodec, serializeData } from "#lib/payload/index.js";

const copy = (value) => deserializeData(serializeData(value)) as typeof value;
const packed = (value) => Buffer.concat(pack({ value }).chunks);

const anything = fc.anything({
  withBigInt: true,
  withBoxedValues: true,
  withDate: true,
  withMap: true,
  withNullPrototype: true,
  withSet: true,
  withSparseArray: true,
  withTypedArray: true,
  withUnicodeString: true,
});

describe.each([
  ["serializeData()", copy],
  ["pack()", (value) => deserializeData(packed(value))],
])("%s", (_, roundTrip) => {
  test("keeps any data", () => {
    fc.assert(
      fc.property(anything, (value) => {
        expect(roundTrip(value)).toStrictEqual(value);
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  test("keeps what JSON and strings lose", () => {
    const value = {
      numbers: [-0, NaN, 2n ** 80n, undefined],
      text: "\uD800\0",
      pattern: /a/giu,
      url: new URL("file:///data?x=1"),
      bytes: [
        Buffer.from("abc"),
        new DataView(new ArrayBuffer(3)),
        new BigInt64Array([-1n]),
        new Uint8Array(),
      ],
      symbols: [Symbol.iterator, Symbol.dispose, Symbol.for("shared")],
      match: /(?<name>b)/.exec("abc"),
      long: Object.assign(
        Array.from({ length: 500 }, (_, i) => i),
        { unit: "ms" },
      ),
      ["__proto__"]: { polluted: true },
    };
    const result = roundTrip(value);
    expect(result).toStrictEqual(value);
    expect([result.match.index, result.match.groups.name, result.long.unit, result.polluted]).toEqual([
      1,
      "b",
      "ms",
      undefined,
    ]);
  });

  test("keeps cycles and shared parts", () => {
    const part = {};
    const value = { list: [part], map: new Map([[part, part]]), set: new Set() };
    value.set.add(value);
    const result = roundTrip(value);
    expect(result.map.get(result.list[0])).toBe(result.list[0]);
    expect(result.set.has(result)).toBe(true);
  });

  test("has no limit of depth", () => {
    let list = null;
    for (let i = 0; i < 50_000; i++) list = { next: list };
    let depth = 0;
    for (let at = roundTrip(list); at; at = at.next) depth++;
    expect(depth).toBe(50_000);
  });

  test("keeps an error's type, stack, cause and fields", () => {
    const errors = [new DOMException("late", "TimeoutError"), catchError(() => Buffer.alloc(-1))];
    const error = Object.assign(new AggregateError(errors, "both", { cause: new TypeError("why") }), {
      step: 3,
    });
    const result = roundTrip(error);
    expect(result).toBeInstanceOf(AggregateError);
    expect(result).toMatchObject({
      message: "both",
      stack: error.stack,
      step: 3,
      cause: new TypeError("why"),
    });
    expect(result.errors[0]).toMatchObject({ name: "TimeoutError", message: "late" });
    expect(result.errors[1]).toBeInstanceOf(RangeError);
    expect(result.errors[1].code).toBe("ERR_OUT_OF_RANGE");
  });

  test("keeps views sharing the bytes that they shared", () => {
    const view = fc.tuple(fc.constantFrom(Uint8Array, Int16Array, Float64Array), fc.nat(7), fc.nat(4));
    const bytesOf = ({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength);
    const property = fc.property(fc.array(view, { maxLength: 5 }), (layouts) => {
      const { buffer } = Uint8Array.from({ length: 96 }, (_, index) => index);
      const views = layouts.map(
        ([View, start, length]) => new View(buffer, start * View.BYTES_PER_ELEMENT, length),
      );
      const copies = roundTrip(views);
      for (const each of [views, copies])
        each.forEach((array) => bytesOf(array).forEach((_, i, bytes) => bytes[i]++));
      expect(copies).toStrictEqual(views);
    });
    fc.assert(property, { seed: 2, numRuns: 200 });
  });
});

function catchError(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
}

test("only the bytes that a view shows are sent", () => {
  const pool = Buffer.from("secret,public,secret");
  const bytes = Buffer.from(serializeData(pool.subarray(7, 13)));
  expect([bytes.includes("public"), bytes.includes("secret")]).toEqual([true, false]);
});

test("data holds no code, going out or coming in", () => {
  expect(() => serializeData({ hooks: [() => {}] })).toThrow(/a function .* value\.hooks\[0\]\. Only data/);
  expect(() => serializeData([new (class Point {})()])).toThrow(/a Point .* value\[0\]\. .*plain object/);
  expect(() => deserializeData(packed(() => {}))).toThrow("Expected only data, but the bytes hold code.");
  expect(() => deserializeData(packed(Math.max))).toThrow("Expected only data");
});

test("a codec carries what has hidden state, once for each value", () => {
  class Handle {
    #id;
    constructor(id) {
      this.#id = id;
    }
    id() {
      return this.#id;
    }
  }
  registerCodec({
    name: "test.Handle",
    matches: (value) => value instanceof Handle,
    encode: (handle) => ({ id: handle.id() }),
    decode: ({ id }) => new Handle(id),
  });
  const handle = new Handle([1, 2]);
  const [first, second] = copy([handle, handle]);
  expect(first.id()).toEqual([1, 2]);
  expect(second).toBe(first);
});

describe("stored bytes", () => {
  const bytes = Buffer.from(serializeData({ list: [1, { a: new Float32Array(3) }], map: new Map([[1, 2]]) }));

  test("cut short anywhere are refused", () => {
    for (let length = 0; length < bytes.length; length++) {
      expect(() => deserializeData(bytes.subarray(0, length))).toThrow("The payload is damaged");
    }
  });

  test("of something else, or of another version, are refused", () => {
    expect(() => deserializeData(readFileSync(import.meta.filename))).toThrow(
      "does not begin as a payload does",
    );
    expect(() => deserializeData(Buffer.from(bytes).fill(2, 4, 5))).toThrow(
      /format version 2.*Install the same version/,
    );
    expect(() => deserializeData("text")).toThrow("Expected bytes to be a Uint8Array");
  });
});
