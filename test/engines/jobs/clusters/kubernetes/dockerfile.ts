import { join } from "node:path";
import { expect, test } from "vitest";
import { JOB_TIMEOUT_MS } from "../../../helpers/scenarios.js";
import { followDockerfile, makeProject } from "./helpers/docker-build.js";

export function testDockerfile({ network, kubectl }, start) {
  test(
    "its steps make an /app that trains with no cache, no checkout and no root",
    { timeout: JOB_TIMEOUT_MS },
    async () => {
      const project = join(network.shared, "docker-project");
      makeProject(project);
      const cluster = await followDockerfile(kubectl, project);
      expect(cluster.container.securityContext).toEqual({ runAsUser: 1000 });
      const { error, value } = await start("train", { cluster, files: ["data"] }).outcome();
      expect(error).toBeUndefined();
      expect(value.slope).toBe("3.000");
    },
  );
}
