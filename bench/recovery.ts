// From the death of one node of three to the next training step on the other two, beside torchrun.

import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { canMakeHosts, Network } from "../test/engines/helpers/namespaces.js";
import { peerPython } from "./support/python.js";
import { median } from "./support/statistics.js";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 1);
/** A job has run for a while when its node dies, so standbys have had time to start. */
const TRAINING_MS = 15_000;
const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const SHORTEST_TIMERS = ["keep_alive_interval=1", "keep_alive_max_attempt=2", "last_call_timeout=1"];

interface Launcher {
  command: string[];
  timers?: string[];
  env?: Record<string, string>;
}

async function secondsToRecover({ command, timers = [], env: own }: Launcher): Promise<number> {
  const network = new Network(3);
  await network.start();
  try {
    const flags = [
      "--nnodes=2:3",
      "--max-restarts=3",
      "--rdzv-backend=c10d",
      `--rdzv-endpoint=${network.hosts[0]!.address}:29400`,
    ];
    const env = { PYTHON_EXEC: peerPython(), GLOO_SOCKET_IFNAME: "wire", OMP_NUM_THREADS: "1", ...own };
    const nodes = network.hosts.map((host, index) => {
      const place = [
        `--local-addr=${host.address}`,
        `--rdzv-conf=${[`is_host=${Number(index === 0)}`, ...timers].join()}`,
      ];
      return host.spawn([...command, ...flags, ...place, here("recovery/train.py")], { env });
    });
    await Promise.any(nodes.map((node) => node.saw("step on 3 ranks")));
    await sleep(TRAINING_MS);
    const printed = () => nodes.map(({ output }) => output.stdout.split("step on 2 ranks").length);
    const before = printed();
    const diedAt = Date.now();
    await network.hosts[2]!.shutDown();
    await Promise.any(nodes.map((node, index) => node.saw("step on 2 ranks", before[index])));
    const times = nodes.flatMap(({ output }) =>
      Array.from(output.stdout.matchAll(/on 2 ranks at (\d+)/g), ([, ms]) => Number(ms)),
    );
    return (Math.max(...times) - diedAt) / 1000;
  } finally {
    await network.stop();
  }
}

export default async function benchRecovery(): Promise<void> {
  if (!canMakeHosts) throw new Error("This benchmark needs root, for network namespaces.");
  const torchrun = join(dirname(peerPython()), "torchrun");
  // With its shared store, a restarted rank reads a dead peer's address, and torchrun does not recover.
  const env = { TORCH_DISABLE_SHARE_RDZV_TCP_STORE: "1" };
  const ours = [process.execPath, here("../dist/cli/main.js"), "run"];
  const launchers: Record<string, Launcher> = {
    "ours, with --standby-ranks": { command: [...ours, "--standby-ranks"] },
    ours: { command: ours },
    "torchrun, with its shortest timers": { command: [torchrun], timers: SHORTEST_TIMERS, env },
    "torchrun, with its defaults": { command: [torchrun], env },
  };
  const times = Object.keys(launchers).map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [index, launcher] of Object.values(launchers).entries())
      times[index]!.push(await secondsToRecover(launcher));
  console.log(`From a node's death to the next step: medians of ${ROUNDS}`);
  const row = (all: number[]) => ({
    seconds: +median(all).toFixed(2),
    "against standbys": +(median(all) / median(times[0]!)).toFixed(2),
    "against ours": +(median(all) / median(times[1]!)).toFixed(2),
  });
  console.table(Object.fromEntries(Object.keys(launchers).map((name, index) => [name, row(times[index]!)])));
}
