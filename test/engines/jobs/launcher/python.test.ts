import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { collect, failureOf, quiet, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const sandbox = useSandbox();
const distributor = (options) => quiet({ pythonPath: python, cwd: sandbox.folder, ...options });
const script = (...lines) => sandbox.write("train.py", lines.join("\n"));
const JOIN = ["import os, time, torch, torch.distributed as dist", "from torch_distributor import *"];

requires(hasPython, "Python with PyTorch")("Python ranks", () => {
  test("train under DistributedDataParallel", async () => {
    const two = distributor();
    const logs = collect(two, "log");
    await two.run(fileURLToPath(new URL("scripts/ddp.py", import.meta.url)), 50);
    const printed = logs.filter(({ stream }) => stream === "stdout").map(({ line }) => line);
    expect(printed).toEqual(["slope 3.000", "slope 3.000"]);
  });

  test("have their exception reported with no opt-in, and not the peer's broken connection", async () => {
    const file = script(
      ...JOIN,
      "import atexit",
      "dist.init_process_group('gloo')",
      "def load():",
      "    raise ValueError('shard 9 is missing')",
      "if dist.get_rank() == 1:",
      "    atexit.register(time.sleep, 1000)  # the bystander is sure to exit first",
      "    atexit.register(dist.destroy_process_group)",
      "    load()",
      "dist.barrier()",
    );
    const error = await failureOf(distributor().run(file));
    expect(error.message).toMatch(/^Rank 1 failed with ValueError: shard 9 is missing/);
    expect(error.cause.stack).toMatch(/^Traceback.*train\.py", line 6, in load/s);
    expect(error.failures[1]).toMatchObject({ rank: 0, bystander: true });
  });

  test("are told of a probable mismatch when Gloo aborts on unequal sizes", async () => {
    const file = script(
      ...JOIN,
      "dist.init_process_group('gloo')",
      "dist.all_reduce(torch.ones(4 + 396 * dist.get_rank()))",
    );
    expect((await failureOf(distributor().run(file))).message).toContain("tensors of different sizes");
  });

  test("restart on a fresh store with one rank late, and resume from their checkpoint", async () => {
    const file = script(
      ...JOIN,
      "context = get_context()",
      "if context.restart_count == 1 and context.rank == 1: time.sleep(3)",
      "dist.init_process_group('gloo')",
      "latest = get_checkpoint()",
      "total = torch.load(f'{latest}/total.pt') if latest else torch.ones(())",
      "dist.all_reduce(total)",
      "if context.rank == 0:",
      "    os.makedirs('work', exist_ok=True)",
      "    torch.save(total, 'work/total.pt')",
      "    report({'total': total, 'restarts': context.restart_count}, checkpoint='work')",
      "dist.barrier()",
      "if context.restart_count == 0 and context.rank == 1: os._exit(1)",
    );
    const restarting = distributor({ maxRestarts: 1 });
    const reports = collect(restarting, "report");
    await restarting.run(file);
    expect(reports.map(({ metrics }) => metrics)).toEqual([
      { total: 2, restarts: 0 },
      { total: 4, restarts: 1 },
    ]);
  });

  test("report any numbers, from a child process too, and hear of bad reports", async () => {
    const file = script(
      "import subprocess, sys, numpy",
      "from torch_distributor import report",
      "report({'nan': float('nan'), 'low': numpy.float32('-inf'), 'big': 2**60, 'deep': {1: (True, None, 'é')}})",
      "subprocess.run([sys.executable, '-c', 'import torch_distributor as t; t.report({\"child\": 1})'], check=True)",
      "for arguments in [{'metrics': {'seen': set()}}, {'metrics': {}, 'checkpoint': 'missing'}]:",
      "    try: report(**arguments)",
      "    except Exception as error: report({'refused': str(error)})",
    );
    const one = distributor({ numProcesses: 1 });
    const reports = collect(one, "report");
    await one.run(file);
    expect(reports.map(({ metrics }) => metrics)).toEqual([
      { nan: NaN, low: -Infinity, big: 2n ** 60n, deep: { 1: [true, null, "é"] } },
      { child: 1 },
      { refused: expect.stringContaining('"seen" cannot be reported') },
      { refused: expect.stringContaining("must be a folder") },
    ]);
  });

  test("can use the module outside a job", async () => {
    const source =
      "import torch_distributor as t; t.report({}); print(t.get_checkpoint(), t.get_context().world_size)";
    const env = { PYTHONPATH: sandbox.path("node_modules/torch-distributor/python") };
    expect((await sandbox.spawn(python, ["-c", source], { env }).done).stdout).toBe("None 1\n");
  });
});
