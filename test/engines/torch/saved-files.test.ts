import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { hasPython, python, requires } from "../helpers/python.js";

const script = fileURLToPath(new URL("exchange/saved_files.py", import.meta.url));

requires(hasPython, "Python with PyTorch")("PyTorch's and NumPy's files", () => {
  let folder;
  const at = (name) => join(folder, name);
  beforeAll(() => {
    folder = temporaryFolder();
    execFileSync(python, [script, "write", folder]);
  });

  test("each format is read here, saved again, and found the same by Python with weights_only", async () => {
    const copies = [];
    for (const name of ["zip", "protocol5", "legacy"]) {
      for (const mmap of [false, true]) {
        const value = await torch.load(at(`${name}.pt`), { mmap });
        expect(value.views[2].toArray()[1]).toEqual([[16, 18], [20, 22]]); // prettier-ignore
        expect(value.plain.slice(5, 8)).toEqual([-(2 ** 31), 2 ** 40, -(2n ** 70n)]);
        copies.push(at(`${name}-${mmap}-copy.pt`));
        await torch.save(value, copies.at(-1));
      }
    }
    execFileSync(python, [script, "verify", ...copies]);
    expect(await torch.load(at("named.pt"))).toEqual([[2, 3], "cuda:1", "float16", { real: 1, imag: 2 }]);
  });

  test.each([
    ["code", /"posix.mkdir"/],
    ["model", /"torch.nn.modules.linear.Linear".*state_dict\(\)/],
    ["objects", /"argparse.Namespace", "numpy\..*scalar"/],
    ["sparse", /_rebuild_sparse_tensor.*to_dense/],
    ["dtype", /"torch.float8_e4m3fnuz".*another dtype/],
  ])("%s is refused by name, and nothing runs", async (name, message) => {
    await expect(torch.load(at(`${name}.pt`))).rejects.toThrow(message);
    expect(existsSync(at("ran"))).toBe(false);
  });

  test.each(["AdamW", "SGD", "RMSprop"])("a run of %s goes on from Python's checkpoint", async (kind) => {
    const state = await torch.load(at(`${kind}.pt`));
    const model = new torch.nn.Linear(3, 2);
    const groups = [{ params: model.weight, lrScale: 1 }, { params: model.bias }];
    const optimizer = new (torch.optim as object)[kind](groups);
    model.loadStateDict(state.model);
    expect(() => new torch.optim.Adam(groups).loadStateDict(state.optimizer)).toThrow("does not fit");
    optimizer.loadStateDict(state.optimizer);
    expect([optimizer.paramGroups[0].lrScale, optimizer.paramGroups[1].lr]).toEqual([0.5, 0.2]);
    for (let step = 3; step < 6; step++) {
      optimizer.zeroGrad();
      model.forward(state.x).square().mean().backward();
      optimizer.step();
    }
    expect(model.weight.dist(await torch.load(at(`${kind}-end.pt`))).item()).toBeLessThan(1e-5);
  });

  test("the older format is refused when cut short, and survives a damaged byte", async () => {
    const whole = readFileSync(at("legacy.pt"));
    const outcome = (bytes) => {
      writeFileSync(at("damaged.pt"), bytes);
      return torch.load(at("damaged.pt")).then(
        () => "read",
        (error) => error.code ?? error,
      );
    };
    const holds = fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (position, byte) => {
      expect(await outcome(whole.subarray(0, position))).toBe("ERR_INVALID_TORCH_FILE");
      expect(["read", "ERR_INVALID_TORCH_FILE"]).toContain(await outcome(whole.with(position, byte)));
    });
    await fc.assert(holds, { seed: 1, numRuns: 150 });
  });

  test("every array that NumPy saved is read", async () => {
    const names = readdirSync(folder).filter((name) => name.endsWith(".npy"));
    expect(names).toHaveLength(20);
    for (const name of names) {
      for (const mmap of [false, true]) {
        const array = await torch.loadNpy(at(name), { mmap });
        const expected = torch.arange(24).view(2, 3, 4).to(array.dtype);
        expect(array.real.double().toArray(), name).toEqual(expected.real.double().toArray());
      }
    }
    await expect(torch.loadNpy(at("several.npz"))).rejects.toThrow("Unzip it");
  });

  test("a tensor of over 4 GiB, and one that lies beyond it", async () => {
    const length = 2 ** 32 + 64;
    writeFileSync(at("zeros"), "");
    truncateSync(at("zeros"), length);
    const large = torch.fromFile(at("zeros"), { dtype: "uint8" }).set(-1, 7);
    await torch.save({ large, after: torch.tensor([1, 2]) }, at("large.pt"));
    const read = `import sys, torch
state = torch.load(sys.argv[1], mmap=True)
print(len(state["large"]), state["large"][-2:].tolist(), state["after"].tolist())`;
    const printed = execFileSync(python, ["-c", read, at("large.pt")], { encoding: "utf8" });
    expect(printed).toBe(`${length} [0, 7] [1.0, 2.0]\n`);
    const state = await torch.load(at("large.pt"), { mmap: true });
    expect([state.large.get("-2:").toArray(), state.after.toArray()]).toEqual([[0, 7], [1, 2]]); // prettier-ignore
  });
});
