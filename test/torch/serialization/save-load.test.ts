import { closeSync, openSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dtypes } from "#lib/torch/dtype.js";
import { ArchiveWriter } from "#lib/torch/files/archive-writer.js";
import { pickle } from "#lib/torch/serialization/pickle.js";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { collectWarnings } from "../../helpers/warnings.js";
import { anyTensorOf, anyText, contentsOf } from "./samples.js";

const { nn, optim } = torch;
const folder = temporaryFolder();
const path = join(folder, "state.pt");
const CODE = "ERR_INVALID_TORCH_FILE";

const roundTrip = (value, options?) => torch.save(value, path).then(() => torch.load(path, options));

const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.constant(null), fc.boolean(), fc.double(), fc.maxSafeInteger(), anyText, fc.uint8Array()),
    fc.bigInt().filter((value) => !Number.isSafeInteger(Number(value))),
    anyTensorOf(Object.keys(dtypes)),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.dictionary(anyText, tie("value"), { maxKeys: 4 }),
    fc
      .array(fc.tuple(fc.integer(), tie("value")), { minLength: 1, maxLength: 3 })
      .map((pairs) => new Map(pairs)),
    fc.array(fc.integer()).map((items) => new Set(items)),
  ),
}));

test("any nested value comes back bit for bit, read or mapped", async () => {
  const holds = fc.asyncProperty(anyValue, fc.boolean(), async (value, mmap) => {
    expect(contentsOf(await roundTrip(value, { mmap }))).toEqual(contentsOf(value));
  });
  await fc.assert(holds, { seed: 1, numRuns: 80 });
});

test("views go on sharing their storage, and what no view covers is left out", async () => {
  const [base, large] = [torch.arange(12).float().view(3, 4), torch.zeros(1000, 1000)];
  const parameter = new nn.Parameter(torch.ones(2));
  const ring: unknown[] = [parameter];
  ring.push(ring);
  const conjugate = torch.complex(base, base).conj();
  const saved = {
    base,
    turned: base.T,
    row: base.get(1),
    column: large.get(":", 3),
    conjugate,
    parameter,
    ring,
  };
  const loaded = await roundTrip(saved);
  expect(statSync(path).size).toBeLessThan(10_000);
  for (const name of ["turned", "column", "conjugate"]) expect(loaded[name].equal(saved[name])).toBe(true);
  loaded.row.fill_(-1);
  expect([loaded.base.get(1, 2).item(), loaded.turned.get(2, 1).item()]).toEqual([-1, -1]);
  expect([loaded.parameter instanceof nn.Parameter, loaded.parameter.requiresGrad]).toEqual([true, true]);
  expect(loaded.ring[0]).toBe(loaded.parameter);
  expect(loaded.ring[1]).toBe(loaded.ring);
});

test("one file resumes a model, its optimizer, its schedule and the random numbers exactly", async () => {
  const start = () => {
    const model = new nn.Sequential(new nn.Linear(4, 8), new nn.BatchNorm1d(8), new nn.Dropout(0.3));
    const optimizer = new optim.AdamW(model.parameters(), { lr: 0.05 });
    return {
      model,
      optimizer,
      schedule: new optim.lrScheduler.OneCycleLR(optimizer, { maxLr: 0.1, totalSteps: 20 }),
    };
  };
  const train = ({ model, optimizer, schedule }) =>
    Array.from({ length: 5 }, () => {
      optimizer.zeroGrad();
      const loss = model.forward(torch.randn(6, 4)).square().mean();
      loss.backward();
      optimizer.step();
      schedule.step();
      return loss.item();
    });
  const unbroken = start();
  train(unbroken);
  const parts = Object.fromEntries(Object.entries(unbroken).map(([name, part]) => [name, part.stateDict()]));
  // Not awaited: the file holds the values at the call.
  void torch.save({ ...parts, random: torch.getRngState(), step: 5 }, path);
  expect(readFileSync(path).length).toBeGreaterThan(0);
  const losses = train(unbroken);

  for (const assign of [false, true]) {
    const [resumed, state] = [start(), await torch.load(path)];
    resumed.model.loadStateDict(state.model, { assign });
    resumed.optimizer.loadStateDict(state.optimizer);
    resumed.schedule.loadStateDict(state.schedule);
    torch.setRngState(state.random);
    expect([state.step, train(resumed)]).toEqual([5, losses]);
    expect(contentsOf(resumed.model.stateDict())).toEqual(contentsOf(unbroken.model.stateDict()));
  }
});

const disposed = torch.ones(1);
disposed.dispose();

test.each([
  [{ a: [new nn.ReLU()] }, "the ReLU at value.a[0]. Save its stateDict()."],
  [{ when: new Date() }, "the Date at value.when"],
  [{ f() {} }, "the function at value.f"],
  [[new Float32Array(1)], "torch.tensor()"],
  [{ disposed }, "value.disposed, which is disposed"],
  [new Map([[{}, 1]]), "each key of value"],
  ["\ud800", "well-formed"],
])("save() names what it cannot hold, and keeps the old file: %#", async (value, message) => {
  await torch.save(1, path);
  const warnings = collectWarnings();
  await expect(torch.save(value, path)).rejects.toThrow(message);
  expect([warnings, await torch.load(path)]).toEqual([[expect.stringContaining(message)], 1]);
});

describe("load()", () => {
  function writeArchive(entries: Record<string, string | Buffer>) {
    const descriptor = openSync(path, "w");
    const archive = new ArchiveWriter(descriptor);
    for (const [name, bytes] of Object.entries(entries))
      archive.add(name, (write) => write(typeof bytes === "string" ? Buffer.from(bytes, "latin1") : bytes));
    archive.finish();
    closeSync(descriptor);
  }
  const outcome = () =>
    torch.load(path).then(
      () => "read",
      (error) => error.code ?? error,
    );
  const seven = pickle(torch.ones(7)).bytes.toString("latin1");
  const [count, huge] = ["J\x07\0\0\0", "\x8a\x06\0\0\0\0\0\x01"];
  const copies = "h\x00h\x01R".repeat(1000);

  test.each([
    ['needs Python\'s "os.system"', "\x80\x02cos\nsystem\n(X\x04\0\0\0truetR."],
    ["calls 'torch.FloatStorage'", "\x80\x02ctorch\nFloatStorage\n)R."],
    ["claims 4398046511104 bytes, and has 28", seven.replace(count, huge)],
    ["needs 1099511627776 elements of a storage that has 7", seven.replace(`(${count}`, `(${huge}`)],
    ["its pickle is cut short", "\x80\x02X\xff\xff\xff\x7f"],
    ["nested more than 500 deep", `\x80\x02N${"\x85".repeat(1e5)}.`],
    [
      "far more data than it holds",
      `\x80\x02cbuiltins\nset\nq\x00](${"N".repeat(1000)}e\x85q\x01(${copies}t.`,
    ],
    ["the device 'mps', which is not here. Pass { mapLocation", seven.replace("cpu", "mps")],
  ])("refuses a file by name: %s", async (problem, data) => {
    writeArchive({ "data.pkl": data, "data/0": Buffer.alloc(28) });
    const { message, code } = await torch.load(path).catch((error) => error);
    expect([code, message]).toEqual([CODE, expect.stringContaining(problem)]);
    expect(message).toContain(path);
  });

  test("takes a file from another device with mapLocation", async () => {
    writeArchive({ "data.pkl": seven.replace("cpu", "mps"), "data/0": Buffer.alloc(28) });
    expect((await torch.load(path, { mapLocation: "cpu" })).shape).toEqual([7]);
  });

  test("warns of a tensor whose bytes have changed", async () => {
    await torch.save(torch.zeros(1000), path);
    writeFileSync(path, readFileSync(path).with(2000, 1));
    const warnings = collectWarnings();
    await torch.load(path);
    expect(warnings).toEqual([expect.stringContaining("'data/0' fails its checksum")]);
  });

  test("refuses every truncation, and either reads or refuses a damaged byte", async () => {
    collectWarnings();
    const x = new nn.Parameter(torch.ones(2, 3));
    await torch.save(
      { x, y: x.T, z: [torch.ones(2, { dtype: "uint16" }), new Set(["a"]), new Uint8Array(2)] },
      path,
    );
    const whole = readFileSync(path);
    const holds = fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (position, byte) => {
      writeFileSync(path, whole.subarray(0, position));
      expect(await outcome()).toBe(CODE);
      writeFileSync(path, whole.with(position, byte));
      expect(["read", CODE]).toContain(await outcome());
    });
    await fc.assert(holds, { seed: 1, numRuns: 150 });
  });
});
