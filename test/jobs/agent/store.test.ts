import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { int64 } from "#lib/jobs/agent/store/wire.js";
import { getContext } from "torch-distributor";
import { initProcessGroup, TCPStore } from "torch-distributor/distributed";
import { collect, freePort, packageRoot, quiet, until } from "../../helpers/sandbox.js";

const VALIDATE = Buffer.of(0, 0xce, 0xf7, 0x85, 0x3c);

const SERVER = `const { parentPort, workerData: port } = require("node:worker_threads");
  import("${pathToFileURL(packageRoot).href}dist/jobs/agent/store/server.js").then(async ({ StoreServer }) => {
    await new StoreServer((message) => parentPort.postMessage(message)).listen("127.0.0.1", port);
    parentPort.postMessage("listening");
  });`;

/** On a thread of its own, since c10d's client blocks this one while it connects. */
async function serve() {
  const port = await freePort();
  const server = new Worker(SERVER, { eval: true, workerData: port, execArgv: [] });
  await once(server, "message");
  const notices = collect(server, "message");
  const store = new TCPStore("127.0.0.1", port);
  onTestFinished(async () => {
    await store.close();
    await server.terminate();
  });
  return { port, notices, store };
}

/** Resolves when the server has closed the connection. */
async function send(port, bytes, { end = false } = {}) {
  const socket = connect(port, "127.0.0.1")
    .on("error", () => {})
    .resume();
  socket[end ? "end" : "write"](bytes);
  await new Promise((resolve) => socket.on("close", resolve));
}

test("c10d's client gets the same answers from it as from c10d's own server", async () => {
  const { store: ours } = await serve();
  const theirs = new TCPStore("127.0.0.1", 0, { isMaster: true });
  onTestFinished(() => theirs.close());
  const [key, counter] = [fc.constantFrom("a", "ü", "a/b"), fc.constantFrom("n", "m")];
  const value = fc.oneof(fc.constantFrom("", "x", "y"), fc.uint8Array());
  const call = fc.oneof(
    fc.tuple(fc.constant("set"), key, value),
    fc.tuple(fc.constant("compareSet"), key, value, value),
    fc.tuple(fc.constant("add"), counter, fc.integer()),
    fc.tuple(fc.constant("deleteKey"), fc.oneof(key, counter)),
    fc.tuple(fc.constant("check"), fc.array(key, { minLength: 1 })),
    fc.tuple(fc.constant("numKeys")),
  );
  for (const [name, ...args] of fc.sample(call, { seed: 1, numRuns: 1000 })) {
    const answer = async (store) => [
      await store[name](...args),
      (await store.check(["a"])) && (await store.get("a")),
    ];
    expect(await answer(ours), name).toEqual(await answer(theirs));
  }
});

test("a wait ends when the key is set, and one that timed out leaves the client usable", async () => {
  const { port, store } = await serve();
  const other = new TCPStore("127.0.0.1", port, { timeoutMs: 100 });
  onTestFinished(() => other.close());
  const large = store.get("large");
  await expect(other.get("never")).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
  await store.set("large", Buffer.alloc(2 ** 23, 7));
  expect((await large).length).toBe(2 ** 23);
  expect(await other.add("n", 1)).toBe(1);
});

test.each([
  ["bytes in a key", [Buffer.of(1), int64(2 ** 40)]],
  ["bytes in a value", [Buffer.of(1), int64(1), Buffer.from("k"), int64(-1)]],
  ["keys, and the limit", [Buffer.of(5), int64(2 ** 30)]],
  ["unknown type 200", [Buffer.of(200)]],
])("a request is refused for its %s, and the store stays up", async (reason, pieces) => {
  const { port, notices, store } = await serve();
  await store.set("kept", "1");
  await send(port, Buffer.concat([VALIDATE, ...pieces]));
  await until(() => expect(notices).toEqual([expect.stringContaining(reason)]));
  expect(String(await store.get("kept"))).toBe("1");
});

test("it stays up under random bytes and requests that are cut short", async () => {
  const { port, store } = await serve();
  const field = fc.oneof(
    fc.uint8Array({ maxLength: 9 }),
    fc.nat(4).map(int64),
    fc.nat(20).map((type) => Buffer.of(type)),
  );
  for (const [isClient, fields] of fc.sample(fc.tuple(fc.boolean(), fc.array(field)), {
    seed: 2,
    numRuns: 300,
  }))
    await send(port, Buffer.concat([...(isClient ? [VALIDATE] : []), ...fields]), { end: true });
  expect(await store.add("alive", 1)).toBe(1);
});

test("ranks can form a group after rank 0 has gone", async () => {
  const sums = await quiet({ numProcesses: 3 }).runAll(async () => {
    const { rank } = getContext();
    if (rank === 0) return null;
    await sleep(500);
    const store = new TCPStore(process.env.MASTER_ADDR, Number(process.env.MASTER_PORT));
    const pair = await initProcessGroup({ store, rank: rank - 1, worldSize: 2 });
    const data = Float32Array.of(rank);
    await pair.allReduce(data);
    return data[0];
  });
  expect(sums).toEqual([null, 3, 3]);
});

test("a script may open the master port as its master, after the group has met there", async () => {
  const seen = await quiet().runAll(async () => {
    const { rank } = await initProcessGroup();
    const store = new TCPStore("localhost", Number(process.env.MASTER_PORT), { isMaster: rank === 0 });
    await store.set(`from ${rank}`, String(rank));
    return String(await store.get(`from ${1 - rank}`));
  });
  expect(seen).toEqual(["1", "0"]);
});

test("a local job's store listens on loopback alone", async () => {
  const listeners = await quiet({ numProcesses: 1 }).run(() => {
    const port = Number(process.env.MASTER_PORT).toString(16).toUpperCase().padStart(4, "0");
    const sockets = ["tcp", "tcp6"].map((name) => readFileSync(`/proc/net/${name}`, "utf8")).join("");
    return Array.from(sockets.matchAll(new RegExp(`(\\w+):${port} \\S+ 0A`, "g")), ([, address]) => address);
  });
  expect(listeners).toEqual(["0100007F"]);
});
