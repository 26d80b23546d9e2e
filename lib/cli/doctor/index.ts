import { Command, Option } from "commander";
import { CLUSTER_KINDS } from "../../jobs/clusters/kinds.js";
import { MAX_PROCESSES } from "../../jobs/launcher/plan.js";
import { printResult } from "../print.js";
import { readCluster } from "../run/cluster.js";
import type { RunFlags } from "../run/flags.js";
import { integer, refuse, repeatable } from "../values.js";
import { checkAllReduce } from "./all-reduce.js";
import { examineCluster } from "./cluster.js";
import type { Finding } from "./finding.js";
import { examineHost, hasAddon } from "./host.js";

interface Flags extends Pick<RunFlags, "cluster" | "clusterOption" | "clusterConfig"> {
  json?: true;
  nnodes?: number;
}

async function* examineHere(): AsyncGenerator<Finding> {
  const findings = [];
  for await (const finding of examineHost({ isDriver: true })) {
    findings.push(finding);
    yield finding;
  }
  if (!hasAddon(findings)) return;
  yield await checkAllReduce("shm");
  yield await checkAllReduce("gloo");
}

function print(finding: Finding, previous?: Finding): void {
  if (finding.host !== previous?.host) console.log(finding.host ? `\n${finding.host}:` : "");
  const start = finding.status.padEnd(9) + finding.subject.padEnd(19);
  const text = finding.status === "ok" ? finding.detail : `${finding.detail}\n${finding.fix}`;
  console.log(start + text.replaceAll("\n", `\n${" ".repeat(start.length)}`));
}

async function doctor({ json, nnodes, ...flags }: Flags): Promise<void> {
  const cluster = await readCluster(flags);
  if (nnodes && !cluster) refuse("--nnodes needs --cluster KIND.");
  const findings: Finding[] = [];
  for await (const finding of cluster ? examineCluster(cluster, nnodes) : examineHere()) {
    if (!json) print(finding, findings.at(-1));
    findings.push(finding);
  }
  if (json) printResult(JSON.stringify(findings, null, 2));
  if (findings.some(({ status }) => status === "problem")) process.exitCode = 1;
}

export default function doctorCommand(): Command {
  return new Command()
    .description(
      "Report libtorch, the addon, GPUs, Python, cluster engines and shared memory, run an all-reduce on two " +
        "ranks, and say how to mend what is wrong. It changes nothing, and exits with 1 if it finds a problem.",
    )
    .option("--json", "print JSON in place of a table")
    .addOption(
      new Option("--cluster <kind>", "check a cluster's hosts, and all-reduce between them").choices(
        CLUSTER_KINDS,
      ),
    )
    .addOption(
      repeatable("--cluster-option <name=value>", "one of the cluster's options, such as partition=gpu"),
    )
    .option("--cluster-config <file>", "its options in YAML or JSON")
    .option(
      "--nnodes <count>",
      "how many hosts to check (default: all that are named or allocated, or else 2)",
      (text) => integer(text, 1, MAX_PROCESSES),
    )
    .action(doctor);
}
