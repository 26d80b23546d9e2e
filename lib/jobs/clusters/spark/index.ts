import { join } from "node:path";
import { packageRoot } from "../../../support/system/package.js";
import { rolesOf } from "../../frameworks/roles.js";
import type { Cluster, ClusterRequest } from "../cluster.js";
import { agentCommand, type Assignment } from "../submitted/engine.js";
import { engineCluster } from "../submitted/index.js";
import type { SparkOptions } from "./options.js";

/** The stage itself, which also defines these two. */
const STAGE = join(packageRoot, "python/torch_distributor/_spark_stage.py");
const ASSIGNMENT_VARIABLE = "TORCH_DISTRIBUTOR_SPARK_ASSIGNMENT";
const NOTICE = "torch-distributor notice: ";

/** What Spark says when a person kills the application, or its job, in a web UI or with `yarn application -kill`. */
const KILLED =
  /Master removed our application: KILLED|exited unexpectedly with state KILLED|Job \d+ cancelled.*Web UI/;

/** PySpark's switches. spark-submit drops a key that does not start with "spark.", so we read them ourselves. */
const IGNORE_SSL_KEY = /^(pytorch|deepspeed)\.spark\.distributor\.ignoreSsl$/;

/** Every rank gets a share of the rows, and a service such as a parameter server would never read its own. */
function checkAllRanksTrain({ framework, numProcesses }: ClusterRequest): void {
  const service = rolesOf(framework, numProcesses)?.find(({ isService, count }) => isService && count > 0);
  if (!service) return;
  throw new Error(
    `cluster.dataFrame gives rows to every rank, but ${framework.name}'s "${service.name}" ranks do not train. ` +
      "Run without that role, or have the workers read the data themselves.",
  );
}

export default function sparkCluster(options: SparkOptions, request: ClusterRequest): Cluster {
  const { numProcesses, processesPerNode, useGpu, framework } = request;
  if (framework.needsMpi)
    throw new Error(
      `Spark cannot start MPI processes, which ${framework.name} needs. Use an mpi or slurm cluster.`,
    );
  if (options.dataFrame) checkAllRanksTrain(request);

  const { SPARK_HOME } = process.env;
  const {
    program = SPARK_HOME ? join(SPARK_HOME, "bin/spark-submit") : "spark-submit",
    master,
    dataFrame,
    slotTimeoutMs,
    args = [],
  } = options;
  const conf = Object.entries(options.conf ?? {});
  const ignoreSsl =
    options.ignoreSsl ?? conf.some(([key, value]) => IGNORE_SSL_KEY.test(key) && /^true$/i.test(`${value}`));
  const job = { numProcesses, processesPerNode, useGpu, ignoreSsl, slotTimeoutMs, dataFrame };
  const flags = [
    ...(master ? ["--master", master] : []),
    // The stage's driver must inherit the invitation, which no conf may hold: Spark shows and logs those.
    "--deploy-mode",
    "client",
    "--name",
    "torch-distributor",
    ...conf
      .filter(([key]) => !IGNORE_SSL_KEY.test(key))
      .flatMap(([key, value]) => ["--conf", `${key}=${value}`]),
  ];
  return engineCluster(
    {
      command: [program, ...flags, ...args, STAGE, JSON.stringify(job), ...agentCommand(options, request)],
      variables: [ASSIGNMENT_VARIABLE],
      assignmentOf: (variables) => JSON.parse(variables[ASSIGNMENT_VARIABLE]!) as Assignment,
      noticeIn: (line) => (line.startsWith(NOTICE) ? line.slice(NOTICE.length) : undefined),
      verdictIn: (line) =>
        KILLED.test(line)
          ? { kind: "cancelled", message: "The job was killed in Spark.", isFinal: true }
          : undefined,
    },
    options,
    request,
  );
}
