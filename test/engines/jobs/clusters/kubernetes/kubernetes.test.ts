import { afterEach, beforeAll, describe, expect } from "vitest";
import { hasPython, requires } from "../../../helpers/python.js";
import { testScenarios, useProject } from "../../../helpers/scenarios.js";
import { testDockerfile } from "./dockerfile.js";
import { testFailures } from "./failures.js";
import { testSparkExecutors } from "./spark.js";
import { testSpawners } from "./spawners.js";
import { eventually, hasKubernetes, onNode, useKubernetes } from "./helpers/cluster.js";
import { IMAGE, machineMounts } from "./helpers/image.js";

const needs = "Kubernetes, Python with PyTorch, cgroups v1 and root";

// One cluster serves them all, as it is slow to start.
requires(hasKubernetes && hasPython, needs)("Kubernetes", () => {
  const kubernetes = useKubernetes();
  // Only a pod that tolerates it gets onto the second node, and only workers do.
  beforeAll(() => kubernetes.kubectl(["taint", "node", "host1", "reserved:NoSchedule"]));
  const worker = { ...onNode("host1"), tolerations: [{ key: "reserved", operator: "Exists" }] };
  const start = useProject(kubernetes.network, () => ({
    cluster: { kind: "kubernetes", image: IMAGE, ...machineMounts(), roles: { worker } },
  }));
  afterEach(() => eventually(async () => expect(await kubernetes.leftovers()).toEqual([])));

  testScenarios(kubernetes.network, start);
  describe("failures", () => testFailures(kubernetes, start));
  describe("spawners", () => testSpawners(kubernetes, start));
  describe("the Dockerfile", () => testDockerfile(kubernetes, start));
  testSparkExecutors(kubernetes, start);
});
