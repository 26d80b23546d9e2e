import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { expect, test } from "vitest";
import { contentEntry, listFiles } from "#lib/jobs/link/transfer/index.js";
import { useSandbox } from "../../helpers/sandbox.js";
import { hostPair } from "../link/helpers/links.js";

const sandbox = useSandbox();
const MIB = 2 ** 20;
const zeros = (path, bytes) => contentEntry(path, [Buffer.alloc(bytes)]);

test("files go there and back while connections drop", async () => {
  const { host, proxy, release } = await hostPair();
  const data = randomBytes(12 * MIB + 1);
  const onProgress = ({ bytes }) => bytes % (5 * MIB) === 0 && proxy.cut();
  await host.put([contentEntry("data", [data])], { into: "a/b", onProgress });
  const received = await host.get("a", sandbox.path("back"), { onProgress });
  await release();
  expect(received).toEqual({ files: ["b/data"], skipped: [] });
  expect(fs.readFileSync(sandbox.path("back/b/data")).equals(data)).toBe(true);
  expect(proxy.connections).toBeGreaterThan(2);
  expect(host.hasCleanedUp).toBe(true);
});

test("a transfer that either side gives up fails with that side's reason, and the job goes on", async () => {
  const { host, release } = await hostPair({ limits: { maxBytes: 20 * MIB } });
  await expect(host.put([zeros("huge", 21 * MIB)])).rejects.toThrow(/more than the limit of 20971520$/);
  await host.put([zeros("huge", 21 * MIB)], { checkpoint: true });

  const abort = new AbortController();
  const options = { signal: abort.signal, onProgress: () => abort.abort(new Error("enough")) };
  await expect(host.put([zeros("big", 4 * MIB)], options)).rejects.toThrow(/^enough$/);

  sandbox.write("from/file", "long enough");
  const entries = await listFiles(sandbox.path("from"));
  sandbox.write("from/file", "short");
  await expect(host.put(entries)).rejects.toThrow("changed while it was being sent");
  await expect(host.get("absent", sandbox.path("to"))).rejects.toThrow("ENOENT");
  expect(host.loss).toBeUndefined();
  await release();
});
