import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { formatNames } from "#lib/torch/safetensors/header.js";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { hasPython, python, requires } from "../helpers/python.js";

const summary = (tensors: Record<string, torch.Tensor>) =>
  Object.fromEntries(
    Object.entries(tensors).map(([name, x]) => [name, [x.dtype, x.shape, x.real.double().toArray()]]),
  );

requires(hasPython, "Python with safetensors")("safetensors", () => {
  let folder;
  beforeAll(() => void (folder = temporaryFolder()));

  test("every dtype goes to Python's library and comes back from it", async () => {
    const [ours, theirs] = [join(folder, "ours"), join(folder, "theirs")];
    const values = torch.rand(5, 3).mul(9).T;
    const tensors = {
      ...Object.fromEntries(Object.keys(formatNames).map((dtype) => [dtype, values.to(dtype)])),
      'é "quoted"\n😀': torch.tensor(1.5),
      empty: torch.zeros(2, 0),
    };
    const metadata = { epoch: "3", note: "naïve" };
    await torch.saveSafetensors(ours, tensors, { metadata });

    const script = fileURLToPath(new URL("exchange/copy_safetensors.py", import.meta.url));
    expect(JSON.parse(execFileSync(python, [script, ours, theirs], { encoding: "utf8" }))).toEqual(
      summary(tensors),
    );
    expect(summary(await torch.loadSafetensors(theirs))).toEqual(summary(tensors));
    expect(await torch.loadSafetensorsMetadata(theirs)).toEqual(metadata);
  });

  test("a tensor of over 2 GiB, and one that lies beyond it", async () => {
    const path = join(folder, "large");
    const length = 2 ** 31 + 5;
    const saving = torch.scope(() => {
      const large = torch.zeros(length, { dtype: "uint8" }).set(-1, 7);
      return { done: torch.saveSafetensors(path, { large, after: torch.tensor([1, 2], { dtype: "int8" }) }) };
    });
    await saving.done;
    expect(statSync(path).size).toBeGreaterThan(length);

    const read = `import safetensors, sys
file = safetensors.safe_open(sys.argv[1], "np")
print(file.get_slice("large")[${length - 2}:${length}], file.get_tensor("after"))`;
    expect(execFileSync(python, ["-c", read, path], { encoding: "utf8" })).toBe("[0 7] [1 2]\n");
    const { large, after } = await torch.loadSafetensors(path);
    expect([large.shape, large.get("-2:").toArray(), after.toArray()]).toEqual([[length], [0, 7], [1, 2]]);
    large.dispose();
  });
});
