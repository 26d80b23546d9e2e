import { once } from "node:events";
import { readdirSync } from "node:fs";
import { getContext } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { collect, failureOf, freePort, quiet, until, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const sandbox = useSandbox();
const SOON = { env: { TORCH_DISTRIBUTOR_STUCK_MS: "1200", PYTHON_EXEC: python } };

test("a deadline says who was waited for, and where that rank's function was", async () => {
  const distributor = quiet({ numProcesses: 2, reuseRanks: true });
  // Warm ranks reach their places long before the deadline, however busy the machine is.
  await distributor.run(async () => (await initProcessGroup()).rank);
  const job = distributor.start(
    async function train() {
      if (getContext().rank === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0);
      await initProcessGroup();
    },
    { timeoutMs: 3000 },
  );
  const error = await failureOf(job.result);
  await distributor.close();
  expect(error.reason).toBe("timeout");
  expect(error.message).toMatch(
    /\nRank 0 waits in initProcessGroup for rank 1\.\nRank 1 on \S+ is at .*stuck\.test\.ts:\d+/,
  );
  expect(error.ranks.map(({ waitingFor }) => waitingFor)).toEqual([[1], undefined]);
});

test("a backward pass that waits under DDP gets one notice", async () => {
  sandbox.write(
    "train.js",
    `import * as torch from "torch-distributor/torch";
    import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
    const group = await initProcessGroup({ backend: "gloo" });
    const model = new DistributedDataParallel(new torch.nn.Linear(2, 2));
    const loss = model.forward(torch.ones([1, 2])).sum();
    if (group.rank === 1) for (const end = Date.now() + 4000; Date.now() < end; );
    loss.backward();`,
  );
  const { code, stderr } = await sandbox.run(["--nproc-per-node=2", "train.js"], SOON).done;
  expect(code, stderr).toBe(0);
  expect(stderr.match(/A collective has waited.* allReduce .*/g)).toEqual([
    expect.stringMatching(
      /for 1\.2 s\. Rank 0 waits in allReduce for rank 1\. Rank 1 on \S+ is at .*train\.js:6:/,
    ),
  ]);
});

requires(hasPython, "Python with PyTorch")("Python ranks", () => {
  const STUCK = `import time, torch, torch.distributed as dist
dist.init_process_group("gloo"); dist.new_group([1])
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
loss = model(torch.ones(1, 2)).sum()
def load_batch():
    while True: pass
if dist.get_rank() == 1: load_batch()
`;

  test.each([
    ["dist.recv(torch.ones(1), src=1)", "recv", false],
    ["loss.backward()", "a collective", false],
    ["dist.barrier()", "barrier", true],
  ])("are named with their lines when one waits in %s", async (call, waitingIn, fastPython) => {
    const file = sandbox.write("stuck.py", STUCK + call);
    const job = quiet({ numProcesses: 2, pythonPath: python, fastPython }).start(file);
    await until(async () =>
      expect((await job.status()).ranks).toMatchObject([
        { waitingIn, waitingFor: [1], stack: expect.arrayContaining([`<module> (${file}:8)`]) },
        { waitingIn: undefined, stack: [`load_batch (${file}:6)`, `<module> (${file}:7)`] },
      ]),
    );
    job.cancel();
    await failureOf(job.result);
  });

  test("answer without PyTorch, and the system's own sitecustomize still runs", async () => {
    sandbox.write("site/sitecustomize.py", "import builtins; builtins.greeting = 'hello'");
    const file = sandbox.write("sleep.py", "import time\nprint(greeting)\ntime.sleep(1000)");
    const wrapper = sandbox.write(
      "python",
      `#!/bin/sh\nPYTHONPATH=$PYTHONPATH:${sandbox.path("site")} exec ${python} "$@"`,
    );
    const job = quiet({ numProcesses: 1, pythonPath: wrapper }).start(file);
    const logs = collect(job, "log");
    await until(async () => expect((await job.status()).ranks[0].stack).toEqual([`<module> (${file}:3)`]));
    expect(logs.map(({ line }) => line)).toEqual(["hello"]);
    job.cancel();
    await failureOf(job.result);
  });
});

test("--inspect-brk opens a port for each rank, on loopback", async () => {
  const port = await freePort();
  const execArgv = [`--inspect-brk=${port}`];
  const job = quiet({ numProcesses: 2, execArgv }).start(() => getContext().rank);
  const logs = collect(job, "log");
  for (const rank of [0, 1]) {
    const url = await until(() =>
      logs.flatMap((log) => (log.rank === rank && /ws:\S+/.exec(log.line)) || [])[0].trim(),
    );
    expect(new URL(url).host).toBe(`127.0.0.1:${port + rank}`);
    const socket = new WebSocket(url);
    await once(socket, "open");
    socket.send(
      JSON.stringify({ id: 1, method: "Runtime.evaluate", params: { expression: "process.env.RANK" } }),
    );
    expect(JSON.parse((await once(socket, "message"))[0]).result.result.value).toBe(String(rank));
    socket.send(JSON.stringify({ id: 2, method: "Runtime.runIfWaitingForDebugger" }));
    socket.close();
  }
  expect(await job.result).toBe(0);
});

test("--cpu-prof writes each rank's profile, and --env reaches the ranks", async () => {
  sandbox.write(
    "hot.js",
    "(function hot() { for (const end = Date.now() + Number(process.env.MS); Date.now() < end; ); })();",
  );
  expect(
    await sandbox.run(["--nproc-per-node=2", "--cpu-prof", "--env", "MS=200", "hot.js"]).done,
  ).toMatchObject({ code: 0 });
  for (const folder of ["cpu-profiles/rank_0", "cpu-profiles/rank_1"]) {
    const profiles = readdirSync(sandbox.path(folder)).map((name) => JSON.parse(sandbox.read(folder, name)));
    expect(
      profiles.map(({ nodes }) => nodes.some(({ callFrame }) => callFrame.functionName === "hot")),
    ).toEqual([true]);
  }
});
