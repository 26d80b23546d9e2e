/** Each pod's command. Usually it is the agent. Under MPI, one pod runs mpirun and starts agents through the others' sshd. */
import { Variable } from "../../../protocol/rank.js";
import { agentCommand } from "../submitted/engine.js";
import { AGENT_PORT, type PodGroup, type Layout, agentsOf } from "./layout.js";

/** Where each pod has the job's Secret. */
export const SECRET_FOLDER = "/var/run/secrets/torch-distributor";
export const POD_ADDRESS = "TORCH_DISTRIBUTOR_POD_ADDRESS";

const SSH_PORT = 2222;

/** One key for each job serves as both host key and user key. It is copied, since ssh refuses a key that others can read. */
const COPY_SSH_KEY = [
  "keys=$(mktemp -d)",
  `install -m 600 ${SECRET_FOLDER}/ssh-key "$keys/key"`,
  'ssh-keygen -y -f "$keys/key" > "$keys/key.pub"',
];

const SERVE_SSH = [
  ...COPY_SSH_KEY,
  "mkdir -p /run/sshd 2>/dev/null || true",
  `exec /usr/sbin/sshd -D -e -f /dev/null -p ${SSH_PORT} -h "$keys/key" -o "AuthorizedKeysFile=$keys/key.pub" ` +
    "-o AuthenticationMethods=publickey -o StrictModes=no -o PidFile=none",
];

/** Puts an `ssh` wrapper with our key and port first on the PATH, which works for every MPI without its own flags. */
const WRAP_SSH = [
  ...COPY_SSH_KEY,
  'echo "* $(cat "$keys/key.pub")" > "$keys/known"',
  `flags="-F /dev/null -p ${SSH_PORT} -i $keys/key -o UserKnownHostsFile=$keys/known -o BatchMode=yes"`,
  `printf '#!/bin/sh\\nexec %s %s "$@"\\n' "$(command -v ssh)" "$flags" > "$keys/ssh"`,
  'chmod +x "$keys/ssh"',
  'export PATH="$keys:$PATH" OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_orte_keep_fqdn_hostnames=1',
];

/** A worker's name resolves, and its sshd listens, some time after it has started. */
const awaitHosts = (hosts: string) =>
  `for host in ${hosts}; do until ssh "$host" true; do sleep 1; done; done`;

/**
 * A TrainJob cannot ask for the two things that other pods get from their spec, so a shell around the agent does them.
 * As PID 1 it reaps the ranks' orphaned children, and it puts the agent's last words in the pod's status.
 */
const AS_INIT = [
  "set +e",
  '"$@" 2>/dev/termination-log & agent=$!',
  "trap 'kill -TERM $agent' TERM",
  "while wait $agent; code=$?; kill -0 $agent 2>/dev/null; do :; done",
  "cat /dev/termination-log >&2",
  "exit $code",
];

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
  agentsOf(layout).filter(({ index }) => index === 0).length;

/** A shell line that starts the agents with mpirun. The agent's command is the script's arguments. */
function mpirun(layout: Layout, hosts?: string[]): string {
  const { mpiImplementation = "OpenMPI" } = layout.options;
  const flags =
    mpiImplementation === "OpenMPI"
      ? `--map-by ppr:${agentsPerPod(layout)}:node --bind-to none --oversubscribe --allow-run-as-root ` +
        "-x PATH ${LD_LIBRARY_PATH:+-x LD_LIBRARY_PATH}"
      : // MPICH's workers connect back to mpirun, and cannot resolve its pod's name, so they get its address.
        `-ppn ${agentsPerPod(layout)} -localhost "$${POD_ADDRESS}"`;
  const hostFlag = hosts
    ? ` ${mpiImplementation === "OpenMPI" ? "--host" : "-hosts"} ${hosts.join(",")}`
    : "";
  return `exec mpirun -np ${agentsOf(layout).length}${hostFlag} ${flags} "$@"`;
}

function launcher(layout: Layout): string[] {
  const { name, spawner, groups } = layout;
  if (spawner.name === "mpijob") return [awaitHosts("$(sed 's/[ :].*//' /etc/mpi/hostfile)"), mpirun(layout)];
  const hosts = groups.at(-1)!.pods.map((_, index) => `${name}-worker-${index}.${name}`);
  return [...WRAP_SSH, awaitHosts(hosts.join(" ")), mpirun(layout, hosts)];
}

/** Undefined for an MPIJob's workers: the MPI operator runs sshd in a worker that has no command. */
export function commandOf(layout: Layout, { role }: PodGroup): string[] | undefined {
  if (layout.spawner.name === "trainjob") return script(AS_INIT, agent(layout));
  if (!layout.usesMpirun) return agent(layout);
  if (layout.spawner.name === "experiment") return script([mpirun(layout)], agent(layout));
  if (role === "launcher") return script(launcher(layout), agent(layout));
  return layout.spawner.name === "mpijob" ? undefined : script(SERVE_SSH);
}
