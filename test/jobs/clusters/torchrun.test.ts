import { once } from "node:events";
import { connect } from "node:net";
import { beforeEach, expect, test } from "vitest";
import { freePort, until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
let port;
beforeEach(async () => void (port = await freePort()));

const shell = (script) => ["--no-python", "sh", "-c", script];
const node = (rank, ...args) =>
  sandbox.run(["--nnodes=2", `--node-rank=${rank}`, `--master-port=${port}`, ...args]);
const outcomes = (nodes) => Promise.all(nodes.map(({ done }) => done));
const lines = ({ stdout }) => stdout.trimEnd().split("\n").sort();

test("nodes of different sizes get their ranks, and rank 0 gets the master port", async () => {
  sandbox.write(
    "place.js",
    `import { createServer } from "node:net";
     const { RANK, LOCAL_RANK, GROUP_RANK, WORLD_SIZE, LOCAL_WORLD_SIZE, MASTER_ADDR, MASTER_PORT } = process.env;
     if (RANK === "0") createServer().listen(MASTER_PORT, MASTER_ADDR, function () { this.close(); });
     console.log(LOCAL_RANK, GROUP_RANK, WORLD_SIZE, LOCAL_WORLD_SIZE, MASTER_PORT);`,
  );
  const [second, first] = await outcomes([node(1, "--nproc-per-node=2", "place.js"), node(0, "place.js")]);
  expect([first.code, second.code]).toEqual([0, 0]);
  expect(lines(first)).toEqual([`[rank 0] 0 0 3 1 ${port}`]);
  expect(lines(second)).toEqual([`[rank 1] 0 1 3 2 ${port}`, `[rank 2] 1 1 3 2 ${port}`]);
});

test("with --rdzv-endpoint the same command runs everywhere, and a failure reaches every node", async () => {
  const script = "echo up; [ $RANK = 2 ] && { while [ ! -e go ]; do sleep 0.02; done; exit 7; }; sleep 1000";
  const args = ["--nnodes=3", `--rdzv-endpoint=localhost:${port}`, ...shell(script)];
  const nodes = [1, 2, 3].map(() => sandbox.run(args));
  await Promise.all(nodes.map(({ saw }) => saw("] up")));
  sandbox.write("go", "");
  const all = await outcomes(nodes);
  expect(lines({ stdout: all.map(({ stdout }) => stdout).join("") })).toEqual([
    "[rank 0] up",
    "[rank 1] up",
    "[rank 2] up",
  ]);
  for (const { code, stderr } of all) {
    expect([code, stderr]).toEqual([7, expect.stringMatching(/Rank 2 on .* \(node 2\) exited with code 7/)]);
  }
});

test("a failure on one node restarts all, even one that had finished", async () => {
  const args = [
    "--max-restarts=1",
    ...shell('echo $TORCHELASTIC_RESTART_COUNT; [ "$RANK$TORCHELASTIC_RESTART_COUNT" != 10 ]'),
  ];
  for (const [rank, outcome] of (await outcomes([node(0, ...args), node(1, ...args)])).entries()) {
    expect([outcome.code, lines(outcome).at(-1)]).toEqual([0, `[rank ${rank}] 1`]);
  }
});

test("every node resumes from a shared storage path, and without one a node is told that it cannot", async () => {
  sandbox.write("work/weights", "saved");
  sandbox.write(
    "resume.js",
    `import fs from "node:fs";
     import { getCheckpoint, getContext, report } from "torch-distributor";
     const { rank, restartCount } = getContext();
     if (restartCount === 1) console.log(fs.readFileSync(getCheckpoint() + "/weights", "utf8"));
     else if (rank === 0) await report({}, { checkpoint: "work" }).then(() => process.exit(1));`,
  );
  const run = (...flags) =>
    outcomes([0, 1].map((rank) => node(rank, "--max-restarts=1", ...flags, "resume.js")));
  expect((await run("--storage-path=shared"))[1]).toMatchObject({ code: 0, stdout: "[rank 1] saved\n" });
  expect((await run())[0]).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the same storage path"),
  });
});

test.each([
  [0, "SIGKILL", /lost the host .* \(node 0\)/],
  [1, "SIGKILL", /lost the host .* \(node 1\)/],
  [1, "SIGTERM", /\(node 1\): its launcher stopped/],
])("when node %i gets %s, the other stops and names it", async (victim, signal, message) => {
  const nodes = [0, 1].map((rank) => node(rank, "--max-restarts=5", ...shell("echo up; sleep 1000")));
  await Promise.all(nodes.map(({ saw }) => saw("] up")));
  nodes[victim].child.kill(signal);
  expect((await outcomes(nodes))[1 - victim]).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(message),
  });
  await until(() => expect(sandbox.leftovers()).toEqual([]));
});

test.each([
  [0, "only 1 of 2 nodes joined (absent: node 1)"],
  [1, "node 0 is absent"],
])("node %i alone gives up, naming the step and the absent node", async (rank, obstacle) => {
  const { code, stderr } = await node(rank, "--rdzv-conf=timeout=0.3", ...shell("true")).done;
  expect(code).toBe(1);
  expect(stderr).toContain(`The rendezvous at 127.0.0.1:${port} timed out after 0.3 s: ${obstacle}`);
});

test("node 0 turns away another job's node and a stray connection, and goes on waiting", async () => {
  const first = node(0, "--rdzv-id=mine", ...shell("true"));
  const stranger = await node(1, "--rdzv-id=other", ...shell("true")).done;
  expect(stranger).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--rdzv-id is other here, but mine on node 0"),
  });
  await once(connect(port, "127.0.0.1").end("GET / HTTP/1.1\r\n\r\n").resume(), "close");
  expect(await outcomes([first, node(1, "--rdzv-id=mine", ...shell("true"))])).toMatchObject([
    { code: 0 },
    { code: 0 },
  ]);
});

test("Ctrl-C ends the wait for other nodes", async () => {
  const first = node(0, ...shell("true"));
  await node(1, "--rdzv-id=only-to-see-that-it-listens", ...shell("true")).done;
  first.child.kill("SIGINT");
  expect((await first.done).code).toBe(130);
});

test("a --local-addr that does not resolve is not passed over in silence", async () => {
  // A label of more than 63 characters fails in the resolver itself, and no name server is asked.
  const flags = [`--local-addr=${"x".repeat(64)}`, ...shell("true")];
  const [first, second] = await outcomes([node(0, ...shell("true")), node(1, ...flags)]);
  expect([first.code, second.code, first.stderr]).toEqual([0, 0, ""]);
  expect(second.stderr).toMatch(/warning: --local-addr x+ does not resolve/);
});
