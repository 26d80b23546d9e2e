import { expect, test } from "vitest";
import { pack } from "#lib/payload/index.js";
import { elsewhere } from "./helpers/elsewhere.mjs";

const GiB = 2 ** 30;

test("more than 1 GiB of typed arrays arrives whole", async () => {
  const stride = 1_000_003;
  const large = new Float32Array(GiB / 4);
  for (let i = 0; i < large.length; i += stride) large[i] = i / stride;
  const sample = (small, array, last) => [
    [...small, ...last, array.length],
    Array.from({ length: Math.ceil(array.length / stride) }, (_, i) => array[i * stride]),
  ];
  const args = [new Uint8Array([1, 2, 3]), large, new Float64Array([4])];
  expect(await elsewhere(sample, ...args)).toEqual(sample(...args));
});

test("more than 4 GiB is refused before any of it is copied", () => {
  const arrays = Array.from({ length: 5 }, () => new Uint8Array(GiB));
  const before = process.memoryUsage.rss();
  expect(() => pack({ arrays })).toThrow(
    /Cannot send 5\.00 GiB .* the limit is 4 GiB\. Save the data to a file/,
  );
  expect(process.memoryUsage.rss() - before).toBeLessThan(GiB / 2);
});

test("more than two million objects are refused", () => {
  const rows = Array.from({ length: 2_000_000 }, () => ({}));
  expect(() => pack({ rows })).toThrow(/more than 2,000,000 objects .* typed arrays/);
});
