import { pathToFileURL } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { getCheckpoint, getContext, report, TorchDistributor } from "torch-distributor";
import { collect, failureOf, quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

describe("callables", () => {
  test("run() gives rank 0's value, even when rank 1 is the last to return", async () => {
    const scale = 10;
    const value = await quiet().run(async (offset) => {
      const { rank } = getContext();
      await new Promise((resolve) => setTimeout(resolve, rank * 200));
      return rank * scale + offset;
    }, 1);
    expect(value).toBe(1);
  });

  test("runAll() gives every rank's value, in rank order", async () => {
    const contexts = await quiet({ numProcesses: 3, useGpu: false }).runAll(() => getContext());
    const shared = { worldSize: 3, localWorldSize: 3, nodeRank: 0, restartCount: 0, device: "cpu" };
    expect(contexts).toEqual([0, 1, 2].map((rank) => ({ rank, localRank: rank, ...shared })));
  });

  test("Maps, BigInts, cycles and typed arrays make the round trip", async () => {
    const value = { map: new Map([[1n, new Set(["a"])]]), numbers: Float32Array.of(1, NaN) };
    value.self = value;
    const result = await quiet({ numProcesses: 1 }).run((given) => given, value);
    expect(result).toEqual(value);
    expect(result.self).toBe(result);
  });

  test("a timer that the function leaves behind does not keep the job alive", async () => {
    expect(await quiet().run(() => (setInterval(() => {}, 1000), "done"))).toBe("done");
  });

  test("only rank 0's value has to be able to travel for run()", async () => {
    const partly = () => (getContext().rank === 0 ? "fine" : { pending: new Promise(() => {}) });
    expect(await quiet().run(partly)).toBe("fine");
    const error = await failureOf(quiet().runAll(partly));
    expect(error.rank).toBe(1);
    expect(error.message).toContain("result.pending");
  });

  test.each([
    ["job.mjs", "export const train = (x) => x * 2;"],
    ["job.cjs", "Object.assign(module.exports, { train: (x) => x * 2 });"],
    ["job.ts", "export const train = (x: number): number => x * 2;"],
  ])("a function can be named by its module, %s, and export", async (name, source) => {
    const module = pathToFileURL(sandbox.write(name, source));
    expect(await quiet({ numProcesses: 1 }).run({ module, export: "train" }, 21)).toBe(42);
  });

  test("a missing export is named, with those that there are", async () => {
    const module = sandbox.write("job.mjs", "export const train = () => 1;");
    const error = await failureOf(quiet({ numProcesses: 1 }).run({ module, export: "trian" }));
    expect(error.message).toMatch(/no function named "trian". It exports train/);
  });
});

describe("files", () => {
  test.each(["js", "mjs", "cjs", "ts", "mts"])(
    "a .%s file gets its arguments as strings",
    async (extension) => {
      const annotation = extension.endsWith("ts") ? ": string[]" : "";
      sandbox.write(
        `my train.${extension}`,
        `const args${annotation} = process.argv.slice(2); console.log(JSON.stringify(args));`,
      );
      const distributor = quiet({ numProcesses: 1, cwd: sandbox.folder });
      const logs = collect(distributor, "log");
      expect(await distributor.run(`my train.${extension}`, "--lr", 0.5, 7n, "$HOME; *", "")).toBeUndefined();
      expect(JSON.parse(logs[0].line)).toEqual(["--lr", "0.5", "7", "$HOME; *", ""]);
    },
  );

  test("a file is the main module", async () => {
    const file = sandbox.write("main.cjs", "process.exitCode = require.main === module ? 0 : 1;");
    expect(await quiet().runAll(file)).toEqual([undefined, undefined]);
  });

  test("a script that launches itself is stopped", async () => {
    sandbox.write(
      "self.mjs",
      `import { TorchDistributor } from "torch-distributor";
       await new TorchDistributor({ stdio: "silent" }).run(new URL(import.meta.url));`,
    );
    const { code, stderr } = await sandbox.node(["self.mjs"]).done;
    expect(code).toBe(1);
    expect(stderr).toContain("Jobs may nest 3 deep");
  });
});

describe("the ranks' environment", () => {
  test("has torchrun's variables, and the user's changes", async () => {
    vi.stubEnv("REMOVED", "x");
    vi.stubEnv("NODE_OPTIONS", "--no-deprecation");
    const options = { maxRestarts: 2, env: { ADDED: "y", REMOVED: undefined }, cwd: sandbox.folder };
    const [, { env, cwd }] = await quiet(options).runAll(() => ({
      env: { ...process.env },
      cwd: process.cwd(),
    }));
    expect(env).toMatchObject({
      RANK: "1",
      LOCAL_RANK: "1",
      WORLD_SIZE: "2",
      LOCAL_WORLD_SIZE: "2",
      GROUP_RANK: "0",
      MASTER_ADDR: "127.0.0.1",
      TORCHELASTIC_MAX_RESTARTS: "2",
      TORCH_DISTRIBUTOR_ALL_NODE: "1",
      NODE_OPTIONS: "--no-deprecation",
      ADDED: "y",
    });
    expect(env).not.toHaveProperty("REMOVED");
    expect(cwd).toBe(sandbox.folder);
  });

  test("shares the cores out, unless the user has chosen", async () => {
    const { countCpus } = await import("#lib/support/system/hardware.js");
    const threads = (options) => quiet(options).run(() => process.env.OMP_NUM_THREADS);
    vi.stubEnv("OMP_NUM_THREADS", undefined);
    expect(await threads({})).toBe(String(Math.max(1, Math.floor(countCpus() / 2))));
    const isLimited = countCpus() < (await import("node:os")).cpus().length;
    expect(await threads({ numProcesses: 1 })).toBe(isLimited ? String(countCpus()) : undefined);
    expect(await threads({ env: { OMP_NUM_THREADS: "7" } })).toBe("7");
  });

  test("works with a TMPDIR too long for a socket's path", async () => {
    vi.stubEnv("TMPDIR", sandbox.write(`${"long".repeat(40)}/keep`, "").slice(0, -5));
    const distributor = quiet({ numProcesses: 1 });
    const reports = collect(distributor, "report");
    await distributor.run(() => report({ ok: true }));
    expect(reports).toEqual([{ rank: 0, metrics: { ok: true } }]);
  });
});

test("outside a job the context is a world of one, and report() does nothing", async () => {
  expect(getContext()).toMatchObject({ rank: 0, worldSize: 1, device: "cpu" });
  await expect(report({ loss: 1 }, { checkpoint: "nowhere" })).resolves.toBeUndefined();
  expect(getCheckpoint()).toBeUndefined();
});

test("the root entry loads by require(), and without the addon or gRPC", async () => {
  const source = `
    const { TorchDistributor } = require("torch-distributor");
    const maps = require("node:fs").readFileSync("/proc/self/maps", "utf8");
    const hasGrpc = Object.keys(require.cache).some((file) => file.includes("@grpc"));
    console.log(typeof TorchDistributor, /libtorch|libc10/.test(maps), hasGrpc);`;
  expect((await sandbox.node([sandbox.write("a.cjs", source)]).done).stdout).toBe("function false false\n");
});

describe("before any process starts", () => {
  test.each([
    [{ numProcesses: 0 }, /numProcesses to be an integer from 1/],
    [{ numProcesses: "2" }, /numProcesses to be an integer/],
    [{ num_processes: 2 }, /Did you mean "numProcesses"/],
    [{ useGpu: "yes" }, /useGpu to be a boolean/],
    [{ timeoutMs: NaN }, /timeoutMs to be a number of milliseconds/],
    [{ shutdownTimeoutMs: -1 }, /shutdownTimeoutMs/],
    [{ maxRestarts: 1.5 }, /maxRestarts/],
    [{ signal: {} }, /an AbortSignal/],
    [{ stdio: "pipe" }, /one of "inherit", "silent"/],
    [{ env: { LR: 0.1 } }, /LR in env to be a string/],
    [{ env: { "A=B": "" } }, /a variable's name/],
    [{ framework: "jax" }, /framework to be one of "pytorch"/],
    [{ framework: { name: "mine" } }, /framework.command to be a function/],
    [{ logDir: "" }, /logDir to be a path/],
    [{ cluster: { kind: "sulrm" } }, /cluster.kind to be one of "spark", "slurm"/],
    [{ cluster: { kind: "slurm", partiton: "gpu" } }, /Did you mean "partition"/],
  ])("the options %j are refused", (options, message) => {
    expect(() => new TorchDistributor(options)).toThrow(message);
  });

  test("what cannot run is refused", async () => {
    const file = sandbox.write("train.js", "");
    const refusals = [
      [quiet().run(sandbox.path("missing.py")), sandbox.path("missing.py")],
      [quiet().run(sandbox.write("train.sh", "")), "one of .js, .mjs, .cjs, .ts, .mts, .py"],
      [quiet().run(file, "--lr", { lr: 1 }), "argument 2"],
      [quiet().run(42), "a function, a file's path or { module, export }"],
      [quiet({ cwd: sandbox.path("nowhere") }).run(file), "cwd to be a folder"],
      [quiet({ files: ["nothing.csv"] }).run(file), "nothing.csv"],
      [quiet().run((cfg) => cfg, { hooks: [Promise.resolve()] }), "args[0].hooks[0]"],
    ];
    expect(() => quiet().start(file, { arg: [] })).toThrow('Did you mean "args"');
    expect(sandbox.processes()).toEqual([]);
    await Promise.all(refusals.map(([run, message]) => expect(run).rejects.toThrow(message)));
  });
});
