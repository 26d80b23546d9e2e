import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";

export interface Rank {
  process: ChildProcess;
  /** The next value that the script passes to `say`. */
  next(): Promise<Record<string, unknown>>;
  exited: Promise<unknown[]>;
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

const prelude = `
  import { writeSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  import * as distributed from "torch-distributor/distributed";
  const { initProcessGroup } = distributed;
  const rank = Number(process.env.RANK);
  const say = (value) => writeSync(1, JSON.stringify(value) + "\\n");
  const sayError = ({ code, message }) => say({ code, message, at: Date.now() });
`;

/** Starts ranks with no launcher over them, so that one may die and the others be watched. */
export async function startRanks(
  worldSize: number,
  script: string,
  env: Record<string, string> = {},
  started = worldSize,
) {
  const port = await freePort();
  return Array.from({ length: started }, (_, rank): Rank => {
    const child = spawn(process.execPath, ["--input-type=module", "-e", prelude + script], {
      stdio: ["ignore", "pipe", "pipe"],
      env: {
        ...process.env,
        RANK: String(rank),
        WORLD_SIZE: String(worldSize),
        LOCAL_WORLD_SIZE: String(worldSize),
        MASTER_ADDR: "127.0.0.1",
        MASTER_PORT: String(port),
        TORCH_DISTRIBUTOR_ALL_NODE: "1",
        ...env,
      },
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    let stderr = "";
    child.stderr.on("data", (chunk) => (stderr += chunk));
    const exited = once(child, "close");
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const next = async () => {
      const { value, done } = await lines.next();
      if (done) throw new Error(`Rank ${rank} ended with ${(await exited).join(" ")}: ${stderr}`);
      return JSON.parse(value);
    };
    return { process: child, next, exited };
  });
}
