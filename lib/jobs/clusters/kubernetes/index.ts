import { stringify } from "yaml";
import { createToken, Goodbye } from "../../link/index.js";
import type { Allocation, Cluster, ClusterRequest } from "../cluster.js";
import { linkedAllocation } from "../linked.js";
import { Api } from "./api.js";
import { Kubectl } from "./kubectl.js";
import { type Layout, layOut } from "./layout.js";
import { manifestsOf } from "./manifests.js";
import { Muster } from "./muster.js";
import { Objects } from "./objects.js";
import type { KubernetesOptions } from "./options.js";

/** How long deleted pods may take to go. */
const WIND_UP_MS = 30_000;
/** The same after a host was lost, as a pod stays for as long as its node is out of reach. */
const WIND_UP_AFTER_LOSS_MS = 2000;

async function allocate(
  layout: Layout,
  signal: AbortSignal,
  notify: (message: string) => void,
): Promise<Allocation> {
  const token = createToken();
  const kubectl = await Kubectl.open(layout.options, signal);
  const objects = new Objects(kubectl, manifestsOf(layout, token));
  let api: Api | undefined;
  let muster: Muster | undefined;

  async function cleanUp(patienceMs: number): Promise<void> {
    await muster?.dismiss();
    await Promise.all([
      api?.close(),
      objects.remove(patienceMs).catch(({ message }: Error) => notify(message)),
    ]);
  }

  try {
    api = new Api(kubectl, await objects.create(signal));
    muster = new Muster(api, layout, token);
    const hosts = await muster.gather(signal, notify);
    const allocation = await linkedAllocation(hosts);
    return {
      ...allocation,
      singleUse: layout.request.framework.needsMpi,
      async release() {
        await allocation.release();
        const allLeft = hosts.every(({ remote }) => remote.loss instanceof Goodbye);
        await cleanUp(allLeft ? WIND_UP_MS : WIND_UP_AFTER_LOSS_MS);
      },
    };
  } catch (error) {
    await cleanUp(WIND_UP_MS);
    throw signal.aborted ? signal.reason : error;
  }
}

/** Its agents listen in their pods, and the driver dials them through the API server. */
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
