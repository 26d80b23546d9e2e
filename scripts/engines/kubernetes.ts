import { join } from "node:path";
import { aptInstall } from "../install/apt.js";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";

/** A control plane with its name server, a kubelet and kubectl, and the container runtime that gives them real pods. */
export default {
  neededFor: ["test"],
  async provide() {
    aptInstall("containerd", "runc", "containernetworking-plugins", "catatonit");
    const parts = ["server", "node", "client"].map((part) => `kubernetes-${part}=1.34`);
    const folder = await condaEnvironment("kubernetes", ["etcd", "coredns", ...parts]);
    return { TORCH_DISTRIBUTOR_TEST_KUBERNETES_BIN: join(folder, "bin") };
  },
} satisfies Engine;
