import { once } from "node:events";
import { readdirSync } from "node:fs";
import { connect, createServer } from "node:net";
import { beforeEach, expect, test } from "vitest";
import { NODE_TOPIC, PUBLIC_TOKEN } from "#lib/jobs/clusters/torchrun/messages.js";
import { RemoteHost } from "#lib/jobs/hosts/driver/remote-host.js";
import { LinkAcceptor } from "#lib/jobs/link/index.js";
import { freePort, until, useSandbox } from "../../../helpers/sandbox.js";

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

/** Counts, with a sharded checkpoint at each step, until there is a file for its world size and restart count. */
function writeCounter() {
  sandbox.write(
    "count.js",
    `import fs from "node:fs";
     import { setTimeout as sleep } from "node:timers/promises";
     import { getCheckpoint, getContext, report } from "torch-distributor";
     const { rank, worldSize, restartCount } = getContext();
     const [latest, folder] = [getCheckpoint(), fs.mkdtempSync("shard-")];
     const steps = latest ? fs.readdirSync(latest).map((name) => fs.readFileSync(latest + "/" + name, "utf8")) : ["-1"];
     if (new Set(steps).size !== 1) throw new Error("torn: " + steps);
     for (let step = Number(steps[0]) + 1, first = step; ; step++, await sleep(20)) {
       fs.writeFileSync(folder + "/" + rank, String(step));
       await report({}, { checkpoint: folder, sharded: true });
       if (step === first) console.log(\`\${worldSize} ranks \${first ? "resumed" : "began"}, restart \${restartCount}\`);
       if (fs.existsSync("end-" + worldSize + "-" + restartCount) && step % 10 === 9) break;
     }`,
  );
  return "count.js";
}

test("a restart waits for a lost node, which gets the checkpoint without a shared storage", async () => {
  const args = ["--max-restarts=1", writeCounter()];
  sandbox.write("end-2-1", "");
  const [first, second] = [node(0, ...args), node(1, ...args)];
  await second.saw("2 ranks began");
  second.child.kill("SIGKILL");
  await first.saw("Waiting up to 120 s: only 1 of 2 nodes joined (absent: node 1)");
  expect(await outcomes([first, node(1, ...args)])).toMatchObject([
    { code: 0, stderr: expect.stringMatching(/restart 1 of 1. The job lost the host .* \(node 1\)/) },
    { code: 0, stdout: "[rank 1] 2 ranks resumed, restart 1\n" },
  ]);
});

test("an elastic job takes in a late node, replaces a lost one with a spare, and goes on without one", async () => {
  const args = ["--nnodes=1:2", `--rdzv-endpoint=localhost:${port}`, "--rdzv-conf=last_call_timeout=0"];
  const start = () =>
    sandbox.run([...args, "--storage-path=kept", "--checkpoint-config=numToKeep=2", "count.js"]);
  writeCounter();
  const first = start();
  await first.saw("1 ranks began");
  const late = start();
  await late.saw("2 ranks resumed");
  const spare = start();
  await spare.saw("waits to replace");
  late.child.kill("SIGKILL");
  await spare.saw("2 ranks resumed");
  sandbox.write("end-1-0", "");
  spare.child.kill("SIGTERM");
  expect((await spare.done).code).toBe(143);
  const { code, stdout, stderr } = await first.done;
  expect([code, stdout.match(/\d ranks \w+, restart \d/g)], stderr).toEqual([
    0,
    ["1 ranks began", "2 ranks resumed", "2 ranks resumed", "1 ranks resumed"].map(
      (line) => `${line}, restart 0`,
    ),
  ]);
  expect(readdirSync(sandbox.path("kept")).filter((name) => name.startsWith("checkpoint"))).toHaveLength(2);
});

test.each([
  [0, "SIGKILL", 5, /lost the host .* \(node 0\)/],
  [0, "SIGTERM", 5, /\(node 0\): its launcher stopped/],
  [1, "SIGKILL", 0, /lost the host .* \(node 1\)/],
  [1, "SIGINT", 5, /^torch-distributor: The job lost .*\(node 1\): its launcher stopped/],
])(
  "when node %i gets %s with %i restarts left, the other stops and names it",
  async (victim, signal, restarts, message) => {
    const nodes = [0, 1].map((rank) =>
      node(rank, `--max-restarts=${restarts}`, ...shell("echo up; sleep 1000")),
    );
    await Promise.all(nodes.map(({ saw }) => saw("] up")));
    nodes[victim].child.kill(signal);
    expect((await outcomes(nodes))[1 - victim]).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(message),
    });
    await until(() => expect(sandbox.leftovers()).toEqual([]));
  },
);

test("a node runs no command of node 0's, and gives it no file that a rank has not reported", async () => {
  const standInNodeZero = createServer((socket) => acceptor.take(socket)).listen(port, "127.0.0.1");
  const acceptor = new LinkAcceptor({ token: PUBLIC_TOKEN }, (link) => standInNodeZero.emit("link", link));
  const follower = node(1, ...shell("true"));
  const [link] = await once(standInNodeZero, "link");
  const channel = await link.accept(NODE_TOPIC);
  await channel.send({ type: "admitted", name: "stand-in", redialPort: port });
  const remote = new RemoteHost(link, {});
  const outputs = { stdout: {}, stderr: {} };
  const processes = [{ rank: 1, localRank: 0, argv: ["touch", "ran"], env: {}, envDefaults: {}, outputs }];
  await remote.agent.send({ type: "start", attempt: 0, workers: [1], processes });
  await remote.agent.send({ type: "prepare", numRankPorts: 0, attemptId: "a" });
  expect(await remote.agent.receive()).toMatchObject({ type: "prepared" });
  await expect(remote.get(sandbox.folder, sandbox.path("copy"), { checkpoint: true })).rejects.toThrow(
    "did not ask",
  );
  await expect(remote.put([], { into: "planted" })).rejects.toThrow("did not ask");
  await channel.send({ type: "outcome" });
  expect([(await follower.done).code, sandbox.has("ran")]).toEqual([0, false]);
  standInNodeZero.close();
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
