import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";
import { expect, test } from "vitest";
import { newFolder, runNode, writeFiles } from "../../addon/helpers/sandbox.js";

// A stand-in for Electron's malloc, PartitionAlloc, with its limit and its way of failing.
const limitedMalloc = `
#include <cstddef>
extern "C" void* __libc_malloc(size_t);
extern "C" void* malloc(size_t bytes) {
  if (bytes > (1ul << 31) - (2ul << 20)) __builtin_trap();
  return __libc_malloc(bytes);
}`;

test("under a malloc that traps at 2 GiB, such a tensor works and is unmapped, and a vast one is an error", async () => {
  const folder = writeFiles(newFolder(), { "malloc.cpp": limitedMalloc });
  execFileSync("g++", ["-shared", "-fPIC", "-o", "malloc.so", "malloc.cpp"], { cwd: folder });
  const code = `
    import { readFileSync } from "node:fs";
    import { empty } from "torch-distributor/torch";
    const mappedGib = () => readFileSync("/proc/self/status", "utf8").match(/VmSize:\\s*(\\d+)/)[1] / 2 ** 20;
    const large = empty([2 ** 29 + 1]);
    const last = large.narrow(0, 2 ** 29, 1);
    console.log(last.fill_(7).item());
    const before = mappedGib();
    large.dispose();
    last.dispose();
    console.log(Math.round(before - mappedGib()));
    try { empty([2 ** 50]); } catch (error) { console.log(error.code); }`;
  const env = { ...process.env, LD_PRELOAD: join(folder, "malloc.so") };
  expect(await runNode(packageRoot, code, env)).toMatchObject({
    ok: true,
    output: "7\n2\nERR_OUT_OF_MEMORY",
  });
});
