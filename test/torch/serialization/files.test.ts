import { mkdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import { bytesOfTensor } from "#lib/torch/bytes.js";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { collectWarnings } from "../../helpers/warnings.js";
import { anyTensorOf, contentsOf, npyOf } from "./samples.js";

const folder = temporaryFolder();
const path = join(folder, "array.npy");
const header = (descr, shape) => `{'descr': '${descr}', 'fortran_order': False, 'shape': (${shape}), }`;

describe("loadNpy()", () => {
  test("reads any array, refuses it cut short, and survives a damaged byte", async () => {
    const descrs = { bool: "|b1", uint16: "<u2", int64: "<i8", float16: "<f2", complex64: "<c8" };
    const inputs = [anyTensorOf(Object.keys(descrs)), fc.boolean(), fc.nat(127), fc.nat(255)] as const;
    const holds = fc.asyncProperty(...inputs, async (tensor, mmap, position, byte) => {
      const sizes = tensor.shape.map((size) => `${size},`).join(" ");
      const whole = npyOf(header(descrs[tensor.dtype], sizes), bytesOfTensor(tensor));
      const outcome = (bytes) => {
        writeFileSync(path, bytes);
        return torch.loadNpy(path, { mmap }).then(contentsOf, (error) => error.code ?? error);
      };
      expect(await outcome(whole)).toEqual(contentsOf(tensor));
      expect(await outcome(whole.subarray(0, -1 - position))).toBe("ERR_INVALID_NPY");
      expect(await outcome(whole.with(position, byte))).toBeOneOf([expect.any(Array), "ERR_INVALID_NPY"]);
    });
    await fc.assert(holds, { seed: 1, numRuns: 100 });
  });

  test.each([
    ["cut short, by at least 4000000000000000 bytes", header("<f4", "1000000000000000,")],
    ["the dtype '|O'", header("|O", "1,")],
    ["the dtype '<U3'", header("<U3", "1,")],
    ["no valid shape", header("<f4", "-1,")],
  ])("refuses a file by name: %s", async (problem, text) => {
    writeFileSync(path, npyOf(text));
    await expect(torch.loadNpy(path, { mmap: true })).rejects.toThrow(problem);
  });
});

describe("fromFile()", () => {
  const tokens = join(folder, "tokens.bin");

  test("writes to the file only when shared", () => {
    writeFileSync(tokens, new Uint16Array([1, 2, 60000]));
    expect(torch.fromFile(tokens, { dtype: "uint16" }).long().toArray()).toEqual([1, 2, 60000]);
    torch.fromFile(tokens, { dtype: "uint8" }).fill_(9);
    torch.fromFile(tokens, true, 1, { dtype: "uint8" }).fill_(7);
    expect([...readFileSync(tokens).subarray(0, 3)]).toEqual([7, 0, 2]);
    expect(() => torch.fromFile(tokens)).toThrow("6 bytes are no whole number of float32");
    expect(() => torch.fromFile(tokens, { size: 2 })).toThrow("holds 1 float32 elements, and size is 2");
  });

  test("maps a file that is larger than the machine's memory, and lets go of it", () => {
    const large = join(folder, "large.bin");
    writeFileSync(large, new Uint8Array([5]));
    truncateSync(large, 2 * totalmem());
    const isMapped = () => readFileSync("/proc/self/maps", "utf8").includes(large);
    torch.scope(() => {
      const bytes = torch.fromFile(large, { dtype: "uint8" });
      expect([bytes.get(0).item(), bytes.get(-1).item(), isMapped()]).toEqual([5, 0, true]);
    });
    expect(isMapped()).toBe(false);
  });
});

describe.each([
  ["model.safetensors", torch.loadSafetensors, (state, file) => torch.saveSafetensors(file, state)],
  ["pytorch_model.bin", torch.load, torch.save],
])("a folder of %s", (name, load, save) => {
  const model = join(folder, `of ${name}`);
  const index = join(model, `${name}.index.json`);
  const [first, second] = [1, 2].map((part) => name.replace(".", `-0000${part}-of-00002.`));
  const writeIndex = (places) => writeFileSync(index, JSON.stringify({ weight_map: places }));

  test("loads by its index, and names what is wrong with it", async () => {
    mkdirSync(model);
    await expect(load(model)).rejects.toThrow(`a folder with no ${name}`);
    const [a, b] = [torch.ones(2), torch.arange(3)];
    await save({ a }, join(model, first));
    await save({ b }, join(model, second));
    await expect(load(model)).rejects.toThrow("it has shards, but not their index");
    writeIndex({ a: first, b: second });
    for (const given of [model, index])
      expect(contentsOf(await load(given, { mmap: given === index }))).toEqual(contentsOf({ a, b }));

    writeIndex({ a: second });
    await expect(load(model)).rejects.toThrow("it lacks 'a', which the index puts there");
    writeIndex({ a: "../array.npy" });
    await expect(load(model)).rejects.toThrow("not in its folder");
    writeIndex({ a: first, b: second });
    rmSync(join(model, second));
    await expect(load(model)).rejects.toThrow(`its shard '${second}' is missing`);
    await save({ b }, join(model, name));
    expect(Object.keys(await load(model))).toEqual(["b"]);
  });
});

test("each loader names the right one for another's file", async () => {
  const files = { loadSafetensors: join(folder, "a"), load: join(folder, "b"), loadNpy: join(folder, "c") };
  await torch.saveSafetensors(files.loadSafetensors, { x: torch.ones(100) });
  await torch.save({ x: torch.ones(100) }, files.load);
  writeFileSync(files.loadNpy, npyOf(header("<f4", "1,"), new Uint8Array(4)));
  const { load, loadNpy, loadSafetensors } = torch;
  const loaders = { load, loadNpy, loadSafetensors, jit: async (file) => torch.jit.load(file) };
  const warnings = collectWarnings();
  for (const [right, file] of Object.entries(files)) {
    for (const [name, loader] of Object.entries(loaders))
      if (name !== right) await expect(loader(file)).rejects.toThrow(`Open it with torch.${right}()`);
    torch.fromFile(file, { dtype: "uint8" });
    expect(warnings.at(-1)).toContain(`Open it with torch.${right}()`);
  }
});
