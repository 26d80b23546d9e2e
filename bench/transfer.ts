// The peak memory of each side while 2 GiB go to a server over TLS and come back.

import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { scratchFolder } from "./support/scratch.js";

const BYTES = 2 * 2 ** 30;
const BLOCK_BYTES = 2 ** 24;
const CERTIFICATE = "req -x509 -newkey ed25519 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1";
const SERVE = "serve --port 0 --token-file token --tls-cert cert.pem --tls-key key.pem";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const peakKib = (statusFile: string) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(statusFile, "utf8"))![1]);

async function measure(cwd: string): Promise<Record<string, number>> {
  const run = (program: string, args: string[]) =>
    execFileSync(program, args, { cwd, stdio: "pipe" }).toString();
  run("openssl", `${CERTIFICATE} -keyout key.pem -out cert.pem`.split(" "));
  writeFileSync(join(cwd, "token"), randomBytes(32).toString("hex"));
  mkdirSync(join(cwd, "in"));
  for (let written = 0; written < BYTES; written += BLOCK_BYTES)
    appendFileSync(join(cwd, "in/data"), randomBytes(BLOCK_BYTES));

  const server = spawn(process.execPath, [here("../dist/cli/main.js"), ...SERVE.split(" ")], { cwd });
  try {
    const [address] = /127\.0\.0\.1:\d+/.exec(String(await once(server.stdout, "data")))!;
    const client = Number(run(process.execPath, [here("transfer/client.js"), address]));
    run("cmp", ["in/data", "out/data"]);
    return {
      client,
      server: peakKib(`/proc/${server.pid}/status`),
      "the job's agent": peakKib(join(cwd, "out/agent-status")),
    };
  } finally {
    server.kill("SIGINT");
  }
}

export default async function run(): Promise<void> {
  using scratch = scratchFolder();
  console.log("Peak resident memory, with 2 GiB sent and 2 GiB brought back");
  for (const [side, kib] of Object.entries(await measure(scratch.path)))
    console.log(`  ${side.padEnd(16)} ${Math.round((kib * 1024) / 1e6)} MB`);
}
