import { expect, onTestFinished, test } from "vitest";
import { requires } from "../../../helpers/python.js";
import { JOB_TIMEOUT_MS } from "../../../helpers/scenarios.js";
import { hasSpark, sparkEnvironment } from "../helpers/spark.js";
import { eventually } from "./helpers/cluster.js";

/** The pods cannot reach the driver here, so this shows what Spark asks for, and no executor starts. */
export function testSparkExecutors({ network, kubectl, list }, start) {
  requires(hasSpark, "Spark")("Spark on Kubernetes", () => {
    test(
      "asks for an executor for each task, with room for its ranks",
      { timeout: JOB_TIMEOUT_MS },
      async () => {
        await kubectl(["create", "namespace", "spark"]);
        onTestFinished(() => kubectl(["delete", "pods", "--all", "--namespace=spark"]));
        await eventually(() => kubectl(["get", "serviceaccount/default", "--namespace=spark"]));
        const conf = {
          "spark.ui.enabled": false,
          "spark.kubernetes.namespace": "spark",
          "spark.kubernetes.container.image": "localhost/spark",
          "spark.kubernetes.node.selector.pool": "absent",
        };
        const master = `k8s://https://${network.driver.address}:6443`;
        const cluster = {
          kind: "spark",
          master,
          conf,
          image: undefined,
          pod: undefined,
          container: undefined,
          roles: undefined,
        };
        const env = { ...sparkEnvironment(network), KUBECONFIG: `${network.shared}/admin` };
        const job = start("wait", { cluster, numProcesses: 6, processesPerNode: 2 }, { env });
        await eventually(async () => {
          const pods = await list("pods", "--namespace=spark");
          const requests = pods.map(({ spec }) => spec.containers[0].resources.requests);
          expect(requests, job.output.stdout).toEqual(Array(3).fill({ cpu: "2", memory: "3584Mi" }));
        });
        job.cancel();
        expect((await job.outcome()).error.reason).toBe("aborted");
      },
    );
  });
}
