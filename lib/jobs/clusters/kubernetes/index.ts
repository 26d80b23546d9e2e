import { stringify } from "yaml";
import { createToken } from "../../link/index.js";
import type { Allocation, Cluster, ClusterRequest, Verdict } from "../cluster.js";
import { linkedAllocation } from "../linked.js";
import { Api } from "./api.js";
import { Kubectl } from "./kubectl.js";
import { type Layout, layOut } from "./layout.js";
import { manifestsOf } from "./manifests.js";
import { PodWatcher } from "./pod-watcher.js";
import { Objects } from "./objects.js";
import type { KubernetesOptions } from "./options.js";

/** How long deleted pods may take to go. */
const POD_REMOVAL_TIMEOUT_MS = 30_000;
/** Shorter after a host was lost: a pod on an unreachable node stays Terminating until the node returns. */
const POD_REMOVAL_TIMEOUT_AFTER_LOSS_MS = 2000;

async function allocate(
  layout: Layout,
  signal: AbortSignal,
  notify: (message: string) => void,
): Promise<Allocation> {
  const token = createToken();
  const kubectl = await Kubectl.open(layout.options, signal);
  const objects = new Objects(kubectl, manifestsOf(layout, token));
  let verdict: Verdict | undefined;
  let api: Api | undefined;
  let watcher: PodWatcher | undefined;

  async function cleanUp(timeoutMs: number): Promise<void> {
    await watcher?.close();
    await Promise.all([
      api?.close(),
      objects.remove(timeoutMs).catch(({ message }: Error) => notify(message)),
    ]);
  }

  try {
    api = new Api(kubectl, await objects.create(signal));
    if (layout.options.queue) await objects.waitInQueue(layout.options.queue, signal, notify);
    watcher = new PodWatcher(api, layout, token);
    const hosts = await watcher.waitForAgents(signal, notify);
    const allocation = await linkedAllocation(hosts);
    return {
      ...allocation,
      singleUse: layout.request.framework.needsMpi,
      unref: () => [allocation, api!, objects].forEach((each) => each.unref()),
      verdict: () => verdict,
      async release(outcome) {
        try {
          if (outcome?.failure && !signal.aborted)
            verdict = (await objects.verdict()) ?? (await watcher!.verdict());
          await allocation.release();
        } finally {
          const noneLost = hosts.every(({ remote }) => remote.hasCleanedUp);
          await cleanUp(noneLost ? POD_REMOVAL_TIMEOUT_MS : POD_REMOVAL_TIMEOUT_AFTER_LOSS_MS);
        }
      },
    };
  } catch (error) {
    await cleanUp(POD_REMOVAL_TIMEOUT_MS);
    throw signal.aborted ? signal.reason : error;
  }
}

/** The agents listen in their pods, and the driver connects to them by the API server's port forwarding. */
export default function kubernetesCluster(options: KubernetesOptions, request: ClusterRequest): Cluster {
  const layout = layOut(options, request);
  // Kubernetes reads YAML 1.1, in which a bare `yes` is a boolean.
  const asYaml = (manifest: object) =>
    stringify(manifest, { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 });
  return {
    allocate: (signal, notify) => allocate(layOut(options, request), signal, notify),
    describe: async () => manifestsOf(layout).map(asYaml).join("---\n").trimEnd(),
  };
}
