import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { bytesOfTensor } from "#lib/torch/bytes.js";
import { dtypes } from "#lib/torch/dtype.js";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../helpers/folders.js";
import { canMakeSmallDisk, withSmallDisk } from "../helpers/small-disk.js";
import { collectWarnings } from "../helpers/warnings.js";
import { anyTensorOf, anyText } from "./serialization/samples.js";

const folder = temporaryFolder();
const path = join(folder, "model.safetensors");

const contents = (tensors) =>
  Object.entries(tensors).map(([name, tensor]) => [name, tensor.dtype, tensor.shape, bytesOfTensor(tensor)]);

function fileOf(header, dataBytes = 0, claimedLength?) {
  const json = Buffer.from(typeof header === "string" ? header : JSON.stringify(header));
  const prefix = Buffer.alloc(8);
  prefix.writeBigUInt64LE(claimedLength ?? BigInt(json.length));
  return Buffer.concat([prefix, json, Buffer.alloc(dataBytes)]);
}

const anyTensor = anyTensorOf(Object.keys(dtypes).filter((dtype) => dtype !== "complex128"));

test("any tensors and metadata come back bit for bit", async () => {
  const saved = [fc.dictionary(anyText, anyTensor, { maxKeys: 5 }), fc.dictionary(anyText, anyText)] as const;
  const roundTrips = fc.asyncProperty(...saved, async (tensors, metadata) => {
    await torch.saveSafetensors(path, tensors, { metadata });
    expect(contents(await torch.loadSafetensors(path))).toEqual(contents(tensors));
    expect(Object.entries(await torch.loadSafetensorsMetadata(path))).toEqual(Object.entries(metadata));
  });
  await fc.assert(roundTrips, { seed: 1, numRuns: 60 });
});

test("views, tied weights and tensors of several chunks are saved by value", async () => {
  const weight = torch.randn(1500, 1501, { requiresGrad: true });
  const tensors = { weight, tied: weight, transposed: weight.T, strided: weight.get(3, "::2") };
  await torch.saveSafetensors(pathToFileURL(path), tensors);
  const loaded = await torch.loadSafetensors(path);
  for (const [name, tensor] of Object.entries(tensors)) expect(loaded[name].equal(tensor)).toBe(true);
});

describe("saving", () => {
  test("takes the values at the call", async () => {
    const x = torch.zeros(4);
    const saving = torch.saveSafetensors(path, { x });
    x.add_(1).dispose();
    await saving;
    expect((await torch.loadSafetensors(path)).x.sum().item()).toBe(0);
  });

  test("leaves the old file, and nothing else, when a write fails part of the way", async () => {
    await torch.saveSafetensors(path, { x: torch.ones(1) });
    const before = readFileSync(path);
    const script = `import * as torch from "torch-distributor/torch";
      await torch.saveSafetensors(process.argv[1], { x: torch.ones(1e6) });`;
    const command = [process.execPath, "--input-type=module", "-e", script, path];
    const { stderr } = spawnSync("sh", ["-c", 'ulimit -f 100; exec "$@"', "sh", ...command], {
      encoding: "utf8",
    });
    expect(stderr).toContain(`Could not write ${path}: EFBIG`);
    expect([readFileSync(path), readdirSync(folder)]).toEqual([before, ["model.safetensors"]]);
  });

  test("has finished when it returns, so unawaited saves land in their order", async () => {
    const saves = [];
    for (const size of [1e6, 1]) {
      saves.push(torch.saveSafetensors(path, { x: torch.full([size], size) }));
      expect(readFileSync(path).subarray(-4).readFloatLE()).toBe(size);
      expect(readdirSync(folder)).toEqual(["model.safetensors"]);
    }
    await Promise.all(saves);
    expect((await torch.loadSafetensors(path)).x.toArray()).toEqual([1]);
  });

  test("keeps the mode of the file that it replaces", async () => {
    await torch.saveSafetensors(path, {});
    chmodSync(path, 0o600);
    await torch.saveSafetensors(path, {});
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test.skipIf(!canMakeSmallDisk)("says at once that the disk is full, in a loop that never yields", () => {
    const script = `import * as fs from "node:fs";
      import * as torch from "torch-distributor/torch";
      const folder = process.argv[1];
      for (const size of [1, 1e6, 1e6]) torch.saveSafetensors(folder + "/last", { x: torch.full([size], size) });
      console.log(fs.readdirSync(folder), fs.readFileSync(folder + "/last").subarray(-4).readFloatLE());
      process.kill(process.pid, "SIGKILL");`;
    const disk = temporaryFolder();
    const command = withSmallDisk(disk, 64, [process.execPath, "--input-type=module", "-e", script, disk]);
    const { stdout, stderr } = spawnSync(...command, { encoding: "utf8" });
    expect(stdout).toBe("[ 'last' ] 1\n");
    expect(stderr).toMatch(/^.*saveSafetensors\(\) saved nothing\. Could not write .*last: ENOSPC.*\n$/);
  });

  test.each([
    [new Map([["x", torch.ones(1)]]), {}, "an object of Tensors"],
    [torch.ones(1), {}, "an object of Tensors"],
    [new torch.nn.ReLU(), {}, "stateDict()"],
    [{ x: [1] }, {}, "'x' to be a Tensor"],
    [{ __metadata__: torch.ones(1) }, {}, "keeps the name"],
    [{ "\ud800": torch.ones(1) }, {}, "well-formed"],
    [{ x: torch.ones(1).to("complex128") }, {}, "cannot hold 'x'"],
    [{}, { metadata: { epoch: 3 } }, "an object of strings"],
  ])("refuses bad input %#", async (tensors, options, message) => {
    const warnings = collectWarnings();
    await expect(torch.saveSafetensors(path, tensors, options)).rejects.toThrow(message);
    expect(warnings).toEqual([expect.stringContaining(message)]);
  });
});

describe("loading", () => {
  const entry = (shape, begin, end, dtype = "U8") => ({ dtype, shape, data_offsets: [begin, end] });

  test.each([
    ["it is cut short", Buffer.alloc(0)],
    ["claims a header of 18446744073709551615 bytes", fileOf({}, 0, 2n ** 64n - 1n)],
    ["claims a header of 99000000 bytes, but it is cut short", fileOf({}, 0, 99_000_000n)],
    ["zip archive", Buffer.from("PK\x03\x04\0\0\x08\x08 and so on")],
    ["Git LFS pointer", Buffer.from("version https://git-lfs.github.com/spec/v1")],
    ["not JSON", fileOf("{")],
    ["not a JSON object", fileOf([])],
    ["metadata is not", fileOf({ __metadata__: { a: 1 } })],
    ["'x' is described as null", fileOf({ x: null })],
    ["'x' has the unsupported dtype 'F4'", fileOf({ x: entry([1], 0, 1, "F4") }, 1)],
    ["'x' has the shape [ -1 ]", fileOf({ x: entry([-1], 0, 1) }, 1)],
    ["'x' has the shape", fileOf({ x: entry([2 ** 52, 2 ** 52, 0], 0, 0) })],
    ["'x' has 4 bytes, but float32[1099511627776] takes", fileOf({ x: entry([2 ** 40], 0, 4, "F32") }, 4)],
    ["cut short: tensor 'x' ends", fileOf({ x: entry([2 ** 50], 0, 2 ** 50) }, 4)],
    ["'y' overlaps another", fileOf({ x: entry([4], 0, 4), y: entry([4], 0, 4) }, 4)],
    ["'x' follows a gap", fileOf({ x: entry([2], 2, 4) }, 4)],
    ["last 2 bytes belong to no tensor", fileOf({ x: entry([2], 0, 2) }, 4)],
  ])("refuses a file by name: %s", async (problem, bytes) => {
    writeFileSync(path, bytes);
    const { message, code } = await torch.loadSafetensors(path).catch((error) => error);
    expect(code).toBe("ERR_INVALID_SAFETENSORS");
    expect(message).toContain(path);
    expect(message).toContain(problem);
  });

  test("refuses every truncation, and either reads or refuses a damaged byte", async () => {
    await torch.saveSafetensors(path, { a: torch.ones(2, 3), b: torch.arange(2) });
    const whole = readFileSync(path);
    const outcome = (bytes) => {
      writeFileSync(path, bytes);
      return torch.loadSafetensors(path).then(
        () => "read",
        (error) => error.code,
      );
    };
    const holds = fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (position, byte) => {
      expect(await outcome(whole.subarray(0, position))).toBe("ERR_INVALID_SAFETENSORS");
      expect(["read", "ERR_INVALID_SAFETENSORS"]).toContain(await outcome(whole.with(position, byte)));
    });
    await fc.assert(holds, { seed: 1, numRuns: 200 });
  });
});

test("jit.load() says what it takes", async () => {
  await torch.saveSafetensors(path, { x: torch.ones(100) });
  expect(() => torch.jit.load(path)).toThrow(`Could not load ${path} as TorchScript`);
  expect(() => torch.jit.load(join(folder, "absent.pt"))).toThrow("ENOENT");
});
