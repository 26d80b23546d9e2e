// All-reduce on 2 hosts of 2 ranks, which are network namespaces: "hierarchical" beside Gloo between all ranks.

import { fileURLToPath } from "node:url";
import { formatSize } from "#lib/cli/bench/sizes.js";
import { canMakeHosts, Network } from "../test/engines/helpers/namespaces.js";
import { median } from "./support/statistics.js";

const fileOf = (path: string) => fileURLToPath(new URL(path, import.meta.url));

interface Turn {
  backend: string;
  bytes: number;
  microseconds: number;
  /** What both hosts sent for one call, with the packets' headers. */
  sent: number;
}

async function race(network: Network, rate?: string): Promise<Turn[]> {
  await network.start();
  const { hosts } = network;
  const limit = `qdisc add dev wire root tbf rate ${rate} burst 256k latency 100ms`;
  if (rate) for (const host of hosts) host.run("tc", ...limit.split(" "));
  const flags = ["--nnodes=2", "--nproc-per-node=2", `--master-addr=${hosts[0]!.address}`];
  const command = [process.execPath, fileOf("../dist/cli/main.js"), "run", ...flags];
  const outcomes = await Promise.all(
    hosts.map((host, node) => host.spawn([...command, `--node-rank=${node}`, fileOf("hosts/rank.js")]).done),
  );
  for (const { code, stderr } of outcomes) if (code !== 0) throw new Error(stderr);
  return JSON.parse(outcomes[0]!.stdout.replace("[rank 0] ", "")) as Turn[];
}

async function compare(rate?: string): Promise<void> {
  const network = new Network(2);
  const turns = await race(network, rate).finally(() => network.stop());

  const rows = [...new Set(turns.map(({ bytes }) => bytes))].map((bytes) => {
    const typical = (backend: string, figure: "microseconds" | "sent") =>
      median(
        turns.filter((turn) => turn.bytes === bytes && turn.backend === backend).map((turn) => turn[figure]),
      );
    const [ours, flat] = [typical("hierarchical", "microseconds"), typical("gloo", "microseconds")];
    const [oursSent, flatSent] = [typical("hierarchical", "sent"), typical("gloo", "sent")];
    const row = {
      "hierarchical, µs": Math.round(ours),
      "gloo, µs": Math.round(flat),
      faster: Number((flat / ours).toFixed(2)),
      "hierarchical, bytes sent": Math.round(oursSent),
      "gloo, bytes sent": Math.round(flatSent),
      "ratio of bytes": Number((oursSent / flatSent).toFixed(3)),
    };
    return [formatSize(bytes), row];
  });
  console.log(
    `float32 all-reduce on 2 hosts of 2 ranks, over a link of ${rate ?? "no limit"}: medians of turns`,
  );
  console.table(Object.fromEntries(rows));
}

export default async function benchHosts(): Promise<void> {
  if (!canMakeHosts) throw new Error("This benchmark needs root, for network namespaces.");
  for (const rate of [undefined, "1gbit"]) await compare(rate);
}
