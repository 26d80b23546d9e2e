// Real Slurm on a `Network`. Its GPUs are only declared: Slurm hands them out, but there is no device behind them.

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Network } from "./namespaces.js";

const configuration = ({ disk, driver, hosts }: Network) => `
ClusterName=test
SlurmctldHost=${driver.name}(${driver.address})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=${disk}/munge.sock
StateSaveLocation=${disk}/state
SlurmdSpoolDir=${disk}/spool
SlurmctldPidFile=${disk}/slurmctld.pid
SlurmdPidFile=${disk}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=60
SchedulerParameters=sched_interval=1
GresTypes=gpu
${hosts.map(({ name, address }, index) => `NodeName=n${index} NodeHostname=${name} NodeAddr=${address} CPUs=8 RealMemory=4096 Gres=gpu:a100:4`).join("\n")}
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=n0,n1 PriorityTier=2 State=UP
PartitionName=main Nodes=n0,n1 Default=YES State=UP
PartitionName=requeued Nodes=n0,n1 PreemptMode=REQUEUE State=UP
PartitionName=spare Nodes=ALL State=UP
`;

/** Starts the controller on the driver's host, and a node on each of the others. */
export async function startSlurm(network: Network) {
  const { driver, hosts, shared, disk } = network;
  network.env.SLURM_CONF = join(shared, "slurm.conf");
  writeFileSync(network.env.SLURM_CONF, configuration(network));
  // Slurm wants a device file for each GPU, and never opens it.
  writeFileSync(join(shared, "gres.conf"), "Name=gpu Type=a100 File=/run/gpu[0-3]\n");
  const key = randomBytes(1024).toString("hex");
  for (const host of [driver, ...hosts]) {
    host.run("sh", "-ec", "for n in 0 1 2 3; do mknod /run/gpu$n c 1 3; done");
    const files = ["socket=munge.sock", "pid-file=munge.pid", "seed-file=munge.seed"];
    const flags = files.map((file) => `--${file.replace("=", `=${disk}/`)}`);
    await host
      .spawn([
        "munged",
        "--foreground",
        "--force",
        `--key-file=${host.write("munge.key", key, 0o400)}`,
        ...flags,
      ])
      .saw("Created");
  }
  await driver.spawn(["slurmctld", "-D", "-c"]).saw("Running as primary controller");
  for (const [index, host] of hosts.entries()) host.spawn(["slurmd", "-D", "-N", `n${index}`]);
}
