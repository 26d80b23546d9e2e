import { existsSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { newFolder } from "./helpers/sandbox.js";
import { makeWheel, serveIndex, sha256, startFetch, wheelName } from "./helpers/wheels.js";

const wheel = await makeWheel({ "torch.libs/libblas.so": "", "torch/lib/libtorch_python.so": "" });
const pinned = { [wheelName]: sha256(wheel) };
const entries = (cache: string) => readdirSync(join(cache, "libtorch"));
const serving = async (bytes: Buffer) => `http://${await serveIndex((_, response) => response.end(bytes))}`;

test("without Python, the libraries and headers come from the index, and nothing else is kept", async () => {
  const cache = newFolder();
  const { output, progress } = await startFetch(cache, await serving(wheel), pinned).outcome;
  expect(output).toBe(join(cache, "libtorch/2.13.0-cpu/torch"));
  expect(progress).toContain(`Downloading ${wheelName}`);
  expect(entries(cache)).toEqual(["2.13.0-cpu"]);
  expect(readdirSync(output)).toEqual(["include", "lib"]);
  expect(readdirSync(join(output, "lib"))).toEqual(["libtorch_cpu.so"]);
  expect(existsSync(join(output, "../torch.libs/libblas.so"))).toBe(true);
});

test("a wheel with another hash is refused", async () => {
  const cache = newFolder();
  const other = await makeWheel();
  const { output } = await startFetch(cache, await serving(other), pinned).outcome;
  expect(output).toContain(`SHA-256 is ${sha256(other)}, not the pinned ${sha256(wheel)}`);
  expect(readdirSync(join(cache, "libtorch"), { recursive: true })).toEqual(["2.13.0-cpu.downloads"]);
});

test("a download that breaks off is an error, and a wheel put in place by hand mends it", async () => {
  const cache = newFolder();
  const index = await serveIndex((_, response) => {
    response.writeHead(200, { "content-length": wheel.length });
    response.write(wheel.subarray(0, 100), () => response.destroy());
  });
  const { output } = await startFetch(cache, `http://${index}`, pinned).outcome;
  expect(output).toContain(`${index}: terminated`);
  writeFileSync(join(/put it in (.*);/.exec(output)![1]!, wheelName), wheel);
  expect(await startFetch(cache, `http://${index}`, pinned).outcome).toMatchObject({ ok: true });
});

test("a mirror's password is sent to it, and never shown", async () => {
  let authorization;
  const server = createServer((request) => (authorization = request.headers.authorization));
  const index = await serveIndex((_, response) => response.writeHead(503).end(), server);
  const env = { TORCH_DISTRIBUTOR_INDEX_URL: `http://user:s%40cret@${index}/` };
  const { output, progress } = await startFetch(newFolder(), `http://${index}`, pinned, env).outcome;
  expect(authorization).toBe(`Basic ${btoa("user:s@cret")}`);
  expect(output).toContain("answered 503");
  expect(output + progress).not.toContain("cret");
});

test("set-ups at once download once, and all succeed", async () => {
  const cache = newFolder();
  let downloads = 0;
  const index = await serveIndex((_, response) => {
    downloads++;
    setTimeout(() => response.end(wheel), 300);
  });
  const outcomes = await Promise.all(
    [1, 2, 3].map(() => startFetch(cache, `http://${index}`, pinned).outcome),
  );
  expect(outcomes.map(({ ok }) => ok)).toEqual([true, true, true]);
  expect(downloads).toBe(1);
  expect(entries(cache)).toEqual(["2.13.0-cpu"]);
});

test("a set-up killed while it unpacks leaves no libtorch, and the next one clears up and goes on", async () => {
  const cache = newFolder();
  const big = await makeWheel(
    Object.fromEntries(Array.from({ length: 500 }, (_, i) => [`torch/include/${i}.h`, ""])),
  );
  const index = await serving(big);
  const { child, outcome } = startFetch(cache, index, { [wheelName]: sha256(big) });
  await vi.waitUntil(
    () =>
      existsSync(join(cache, "libtorch")) &&
      entries(cache).some((name) => existsSync(join(cache, "libtorch", name, "tree"))),
    { interval: 1, timeout: 60_000 },
  );
  child.kill("SIGKILL");
  await outcome;
  expect(entries(cache)).not.toContain("2.13.0-cpu");

  // Spares the wait for the dead process's lock to grow stale.
  utimesSync(join(cache, "libtorch/2.13.0-cpu.lock"), 0, 0);
  const { output, progress } = await startFetch(cache, index, { [wheelName]: sha256(big) }).outcome;
  expect(progress).not.toContain("Downloading");
  expect(readdirSync(join(output, "include"))).toHaveLength(501);
  expect(entries(cache)).toEqual(["2.13.0-cpu"]);
});

test("a damaged libtorch in the cache is replaced", async () => {
  const cache = newFolder();
  const index = await serving(wheel);
  const { output } = await startFetch(cache, index, pinned).outcome;
  rmSync(join(output, "lib"), { recursive: true });
  expect(await startFetch(cache, index, pinned).outcome).toMatchObject({ ok: true, output });
});
