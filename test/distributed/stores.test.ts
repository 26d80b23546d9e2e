import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { FileStore, HashStore, PrefixStore, TCPStore } from "torch-distributor/distributed";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../helpers/folders.js";
import { freePort } from "./helpers/unsupervised.js";

const folder = temporaryFolder();

let files = 0;
const stores = {
  TCPStore: () => new TCPStore("127.0.0.1", 0, { isMaster: true }),
  FileStore: () => new FileStore(join(folder, `store-${files++}`), 1),
  HashStore: () => new HashStore(),
  PrefixStore: () => new PrefixStore("prefix", new HashStore()),
};

describe.each(Object.entries(stores))("%s", (_name, create) => {
  test("sets, gets, counts, compares and deletes", async () => {
    const store = create();
    const later = store.get("später");
    const bytes = Uint8Array.of(0, 255, 10);
    await store.set("später", bytes);

    expect([...(await later)]).toEqual([...bytes]);
    expect([await store.add("n", 5), await store.add("n", -7), String(await store.get("n"))]).toEqual([
      5,
      -2,
      "-2",
    ]);
    expect(String(await store.compareSet("owner", "", "a"))).toBe("a");
    expect(String(await store.compareSet("owner", "b", "c"))).toBe("a");
    const keys = await store.numKeys();
    expect([await store.deleteKey("n"), await store.check(["n"]), await store.check(["owner"])]).toEqual([
      true,
      false,
      true,
    ]);
    expect(await store.numKeys()).toBe(keys - 1);
    await store.close();
  });

  test("refuses what it cannot hold, names what it waited for, and is useless once closed", async () => {
    const store = create();
    await expect(store.set("key", 5 as never)).rejects.toThrow("a string or a Uint8Array");
    await expect(store.set("k".repeat(8192), "")).rejects.toThrow("under 8 KiB");
    await expect(store.set("key", new Uint8Array(2 ** 23 + 1))).rejects.toThrow("at most 8 MiB");
    await store.set("k".repeat(8000), new Uint8Array(2 ** 23));
    expect((await store.get("k".repeat(8000))).length).toBe(2 ** 23);
    await store.set("word", "five");
    await expect(store.add("word", 1)).rejects.toThrow('word" does not hold a number');
    await expect(store.wait(["absent"], { timeoutMs: 20 })).rejects.toThrow(
      '20 ms waiting for the store to have "absent"',
    );
    await store.close();
    await expect(store.numKeys()).rejects.toThrow("closed");
  });
});

test("a client may start before its server, and a prefix is a folder of keys", async () => {
  const port = await freePort();
  const client = new TCPStore("localhost", port, 2);
  const written = new PrefixStore("job", client).set("key", "value");
  const server = new TCPStore("localhost", port, 2, true);
  await written;

  expect(String(await server.get("job/key"))).toBe("value");
  expect(() => new TCPStore("127.0.0.1", port, { isMaster: true })).toThrow(
    /port \d+ of 127.0.0.1: Address already in use/,
  );
  await client.close();
  await server.close();
});

test("a FileStore's last user deletes it, and a missing folder is named at once", async () => {
  const path = join(folder, "shared");
  const [first, second] = [new FileStore(path, 2), new FileStore(path, 2)];
  await first.set("key", "value");
  expect(String(await second.get("key"))).toBe("value");
  await first.close();
  expect(existsSync(path)).toBe(true);
  await second.close();
  expect(existsSync(path)).toBe(false);

  await expect(new FileStore(join(folder, "absent", "store")).numKeys()).rejects.toThrow(
    join(folder, "absent"),
  );
});

test("requests keep their order while a store opens, and then need no turn of the event loop", async () => {
  const path = join(folder, "unawaited");
  const store = new FileStore(path, 1);
  expect(await Promise.all([store.set("n", "1"), store.add("n", 1), store.add("n", 1)])).toEqual([
    undefined,
    2,
    3,
  ]);

  const set = store.set("key", "written without yielding");
  const deadline = Date.now() + 60_000;
  const isWritten = () => readFileSync(path).includes("written without yielding");
  while (!isWritten() && Date.now() < deadline);
  expect(isWritten()).toBe(true);
  await set;
  await store.close();
});
