/** What each pod runs: an agent, or else mpirun or sshd, which between them start the agents. */
import { Variable } from "../../../protocol/rank.js";
import { agentCommand } from "../submitted/engine.js";
import { AGENT_PORT, type Group, type Layout, seatsOf } from "./layout.js";

/** Where each pod has the job's Secret. */
export const SECRET_FOLDER = "/var/run/secrets/torch-distributor";
export const POD_ADDRESS = "TORCH_DISTRIBUTOR_POD_ADDRESS";

const SSH_PORT = 2222;

/** The job's one key is that of its hosts and of their user. ssh takes only a copy that nobody else can read. */
const TAKE_KEY = [
  "keys=$(mktemp -d)",
  `install -m 600 ${SECRET_FOLDER}/ssh-key "$keys/key"`,
  'ssh-keygen -y -f "$keys/key" > "$keys/key.pub"',
];

const SERVE_SSH = [
  ...TAKE_KEY,
  "mkdir -p /run/sshd 2>/dev/null || true",
  `exec /usr/sbin/sshd -D -e -f /dev/null -p ${SSH_PORT} -h "$keys/key" -o "AuthorizedKeysFile=$keys/key.pub" ` +
    "-o AuthenticationMethods=publickey -o StrictModes=no -o PidFile=none",
];

/** Every MPI runs the first ssh on the PATH. */
const USE_KEY = [
  ...TAKE_KEY,
  'echo "* $(cat "$keys/key.pub")" > "$keys/known"',
  `flags="-F /dev/null -p ${SSH_PORT} -i $keys/key -o UserKnownHostsFile=$keys/known -o BatchMode=yes"`,
  `printf '#!/bin/sh\\nexec %s %s "$@"\\n' "$(command -v ssh)" "$flags" > "$keys/ssh"`,
  'chmod +x "$keys/ssh"',
  'export PATH="$keys:$PATH" OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_orte_keep_fqdn_hostnames=1',
];

/** A worker's name resolves, and its sshd listens, some time after it has started. */
const awaitHosts = (hosts: string) =>
  `for host in ${hosts}; do until ssh "$host" true; do sleep 1; done; done`;

const script = (lines: string[], args: string[] = []) => ["/bin/sh", "-ec", lines.join("\n"), "sh", ...args];

function agent({ options, request }: Layout): string[] {
  const { packagePath = "node_modules/torch-distributor" } = options;
  return [
    ...(request.framework.needsMpi ? ["env", `${Variable.mpiProcess}=1`] : []),
    ...agentCommand({ packagePath }, { ...request, nodePath: request.nodePath ?? "node" }),
    `--port=${AGENT_PORT}`,
    `--token-file=${SECRET_FOLDER}/token`,
  ];
}

export const agentsPerPod = (layout: Layout): number =>
  seatsOf(layout).filter(({ index }) => index === 0).length;

/** The line of a script that runs the script's arguments as the job's agents. */
function mpirun(layout: Layout, hosts?: string[]): string {
  const { mpiImplementation = "OpenMPI" } = layout.options;
  const flags =
    mpiImplementation === "OpenMPI"
      ? `--map-by ppr:${agentsPerPod(layout)}:node --bind-to none --oversubscribe --allow-run-as-root ` +
        "-x PATH ${LD_LIBRARY_PATH:+-x LD_LIBRARY_PATH}"
      : // The workers call back, and could not resolve this pod's own name.
        `-ppn ${agentsPerPod(layout)} -localhost "$${POD_ADDRESS}"`;
  const hostFlag = hosts
    ? ` ${mpiImplementation === "OpenMPI" ? "--host" : "-hosts"} ${hosts.join(",")}`
    : "";
  return `exec mpirun -np ${seatsOf(layout).length}${hostFlag} ${flags} "$@"`;
}

function launcher(layout: Layout): string[] {
  const { name, spawner, groups } = layout;
  if (spawner.name === "mpijob") return [awaitHosts("$(sed 's/[ :].*//' /etc/mpi/hostfile)"), mpirun(layout)];
  const hosts = groups.at(-1)!.pods.map((_, index) => `${name}-worker-${index}.${name}`);
  return [...USE_KEY, awaitHosts(hosts.join(" ")), mpirun(layout, hosts)];
}

/** There is none for an MPIJob's workers, to which the operator then gives sshd. */
export function commandOf(layout: Layout, { role }: Group): string[] | undefined {
  if (!layout.usesMpirun) return agent(layout);
  if (layout.spawner.name === "experiment") return script([mpirun(layout)], agent(layout));
  if (role === "launcher") return script(launcher(layout), agent(layout));
  return layout.spawner.name === "mpijob" ? undefined : script(SERVE_SSH);
}
