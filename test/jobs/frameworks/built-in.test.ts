import { createServer } from "node:net";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { deepspeed, getContext, mxnet, tensorflow } from "torch-distributor";
import { collect, failureOf, FOREVER_MS, quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

describe("deepspeed, by PySpark's contract", () => {
  const SCRIPT = `import { readFileSync } from "node:fs";
    const args = process.argv.slice(2);
    const config = args.includes("--deepspeed_config") ? readFileSync(args.pop(), "utf8") : undefined;
    const own = ["LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE"].map((name) => process.env[name]);
    console.log(JSON.stringify({ args, config, rank: process.env.RANK, size: process.env.WORLD_SIZE, own }));`;

  async function seenBy(framework) {
    const distributor = quiet({ framework, cwd: sandbox.folder, numProcesses: 1 });
    const logs = collect(distributor, "log");
    await distributor.run(sandbox.write("train.js", SCRIPT), "--epochs", 3);
    return JSON.parse(logs[0].line);
  }

  test("the flag follows the script's own arguments, and the variables are torchrun's and its own", async () => {
    expect(await seenBy("deepspeed")).toEqual({
      args: ["--epochs", "3", "--deepspeed"],
      rank: "0",
      size: "1",
      own: ["1", "0", "1"],
    });
  });

  test("a config that is an object becomes a file, which goes with the job", async () => {
    expect(await seenBy(deepspeed({ config: { zero_optimization: { stage: 2 } } }))).toMatchObject({
      args: ["--epochs", "3", "--deepspeed", "--deepspeed_config"],
      config: '{"zero_optimization":{"stage":2}}',
    });
  });

  test("a config's path starts at cwd, and a byte order mark is dropped", async () => {
    sandbox.write("conf/ds.json", '\uFEFF{ "train_batch_size": 8 }\r\n');
    expect((await seenBy(deepspeed({ config: "conf/ds.json" }))).config).toBe(
      '{ "train_batch_size": 8 }\r\n',
    );
    await expect(seenBy(deepspeed({ config: "absent.json" }))).rejects.toThrow(/absent.json cannot be read/);
  });

  test("an infinite value in a config is written as Python reads it, not as null", () => {
    const files = deepspeed({ config: { gradient_clipping: Infinity } }).files(".");
    expect(Object.values(files)).toEqual(['{"gradient_clipping":Infinity}']);
  });

  test("a config in Windows-1252 is refused, not garbled", async () => {
    const config = sandbox.write("ds.json", Buffer.from('{ "output_path": "résumé" }', "latin1"));
    await expect(seenBy(deepspeed({ config }))).rejects.toThrow(`config ${config} is not UTF-8 text`);
  });
});

describe("tensorflow", () => {
  /** Listens where TF_CONFIG says. A parameter server never ends. */
  async function serve() {
    const config = JSON.parse(process.env.TF_CONFIG);
    const [host, port] = config.cluster[config.task.type][config.task.index].split(":");
    await once(createServer().listen(Number(port), host), "listening");
    return config.task.type === "ps" ? sleep(FOREVER_MS) : config;
  }

  test("each process has a task and a port of its own, and the job ends when the workers do", async () => {
    const configs = await quiet({ numProcesses: 4, framework: tensorflow({ numPs: 1 }) }).runAll(serve);
    expect(configs.map((config) => config?.task)).toEqual([
      { type: "chief", index: 0 },
      { type: "worker", index: 0 },
      { type: "worker", index: 1 },
      undefined,
    ]);
    const { cluster } = configs[0];
    const endpoint = expect.stringMatching(/^127\.0\.0\.1:\d+$/);
    expect(cluster).toEqual({ chief: [endpoint], worker: [endpoint, endpoint], ps: [endpoint] });
    expect(new Set(Object.values(cluster).flat()).size).toBe(4);
    expect(configs[2].cluster).toEqual(cluster);
  });

  test("a parameter server that fails takes the job with it", async () => {
    const run = quiet({ framework: tensorflow({ numPs: 1 }) }).run(() =>
      getContext().rank === 1 ? process.exit(3) : sleep(FOREVER_MS),
    );
    expect(await failureOf(run)).toMatchObject({ rank: 1, exitCode: 3 });
  });

  test("a parameter server needs no GPU, and sees none", async () => {
    sandbox.write("bin/nvidia-smi", "#!/bin/sh\necho 'GPU 0: Stand-in (UUID: GPU-0)'");
    vi.stubEnv("PATH", `${sandbox.path("bin")}:${process.env.PATH}`);
    vi.stubEnv("CUDA_VISIBLE_DEVICES", "0");
    const command = vi.fn((place, entry) => tensorflow().command(place, entry));
    const framework = { ...tensorflow({ numPs: 1 }), command };
    await quiet({ framework, useGpu: true, pythonPath: "true" }).run(sandbox.write("train.py", ""));
    expect(command.mock.calls.map(([{ device }]) => device)).toEqual(["cuda:0", "cpu"]);
    expect(command.mock.results.map(({ value }) => value.env.CUDA_VISIBLE_DEVICES)).toEqual([undefined, ""]);
  });
});

test("mxnet gives each role the DMLC variables of MXNet's manual", async () => {
  const command = vi.fn((place, entry) => mxnet().command(place, entry));
  const framework = { ...mxnet({ numServers: 2 }), command };
  const pythonPath = sandbox.write("python", '#!/bin/sh\n[ "$DMLC_ROLE" = worker ] || exec sleep 1000000');
  await quiet({ numProcesses: 5, framework, pythonPath }).run(sandbox.write("train.py", ""));
  const common = {
    DMLC_NUM_WORKER: "2",
    DMLC_NUM_SERVER: "2",
    DMLC_PS_ROOT_URI: "127.0.0.1",
    DMLC_PS_ROOT_PORT: String(command.mock.calls[0][0].peers[4].port),
    DMLC_NODE_HOST: "127.0.0.1",
  };
  expect(common.DMLC_PS_ROOT_PORT).toMatch(/^\d+$/);
  expect(command.mock.results.map(({ value }) => value.env)).toEqual([
    { ...common, DMLC_ROLE: "worker", DMLC_WORKER_ID: "0" },
    { ...common, DMLC_ROLE: "worker", DMLC_WORKER_ID: "1" },
    { ...common, DMLC_ROLE: "server", DMLC_SERVER_ID: "0" },
    { ...common, DMLC_ROLE: "server", DMLC_SERVER_ID: "1" },
    { ...common, DMLC_ROLE: "scheduler" },
  ]);
});

const mine = (more) => ({ name: "mine", command: (_, { argv }) => ({ argv }), ...more });

test.each([
  [() => tensorflow({ numPS: 1 }), /Did you mean "numPs"/],
  [() => tensorflow({ numPs: 2 }), /must be at least 3, not 2/],
  [() => "mxnet", /must be at least 3, not 2/],
  [() => mxnet({ numServers: 0 }), /numServers to be an integer of at least 1/],
  [() => deepspeed({ config: [] }), /config to be an object or a path/],
  [() => mine({ roles: () => [{ name: "Lead Role", count: 2 }] }), /lower-case letters/],
  [() => mine({ roles: () => [{ name: "lead", count: 1 }] }), /2 processes in all/],
  [() => mine({ roles: () => [{ name: "lead", count: 2, isService: true }] }), /no service/],
  [() => mine({ files: () => ({ "../up": "" }) }), /texts with plain names/],
])("bad settings are refused before anything starts (%#)", (framework, message) => {
  expect(() => quiet({ framework: framework() }).start(sandbox.write("a.js", ""))).toThrow(message);
});
