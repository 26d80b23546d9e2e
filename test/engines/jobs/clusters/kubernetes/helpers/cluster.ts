import { generateKeyPairSync, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "#lib/support/system/programs.js";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { canMakeHosts, useNetwork } from "../../../../helpers/network.js";
import { hasCgroupsV1, makeCgroups, removeCgroups } from "./cgroups.js";
import { buildImage, IMAGE } from "./image.js";

const bin = process.env.TORCH_DISTRIBUTOR_TEST_KUBERNETES_BIN ?? "";
const NODE_SCRIPT = fileURLToPath(new URL("node.sh", import.meta.url));
const START_TIMEOUT_MS = 400_000;

export const hasKubernetes =
  fs.existsSync(bin) && canMakeHosts && hasCgroupsV1 && Boolean(findProgram("containerd"));

export const NAMESPACE = "training";

export const onNode = (name) => ({ nodeSelector: { "kubernetes.io/hostname": name } });

export const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 300 });

/** The permissions that docs/kubernetes.md asks for, and no more. */
function documentedRole() {
  const page = fs.readFileSync(new URL("../../../../../../docs/kubernetes.md", import.meta.url), "utf8");
  return /```yaml\n(apiVersion: rbac[^`]+)```/.exec(page)[1];
}

function writeKubeconfig({ driver, shared }, user, token) {
  const cluster = {
    server: `https://${driver.address}:6443`,
    "certificate-authority": join(shared, "certificates/apiserver.crt"),
  };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "test", cluster }],
    users: [{ name: user, user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user, namespace: NAMESPACE } }],
    "current-context": "test",
  };
  fs.writeFileSync(join(shared, user), JSON.stringify(config));
}

async function startControlPlane({ driver, shared }, daemon) {
  const accounts = ["admin", "user"].map((user) => ({ user, token: randomUUID() }));
  for (const { user, token } of accounts) writeKubeconfig({ driver, shared }, user, token);
  const groupOf = (user) => (user === "admin" ? "system:masters" : "users");
  const tokens = accounts.map(({ user, token }) => `${token},${user},${user},${groupOf(user)}\n`);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const key = driver.write("accounts.key", privateKey.export({ type: "sec1", format: "pem" }));

  daemon(driver, ["etcd", "--data-dir=/run/etcd"]);
  await daemon(driver, [
    "kube-apiserver",
    "--etcd-servers=http://127.0.0.1:2379",
    `--advertise-address=${driver.address}`,
    `--cert-dir=${shared}/certificates`,
    `--token-auth-file=${driver.write("tokens.csv", tokens.join(""))}`,
    "--authorization-mode=RBAC",
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    "--service-account-issuer=https://localhost",
    "--service-cluster-ip-range=10.79.0.0/24",
    "--kubelet-preferred-address-types=InternalIP",
  ]).saw("created PriorityClass system-node-critical");
  const common = [`--kubeconfig=${shared}/admin`, "--secure-port=0", "--leader-elect=false"];
  daemon(driver, ["kube-controller-manager", ...common, "--flex-volume-plugin-dir=/run/flex"]);
  daemon(driver, ["kube-scheduler", ...common]);
}

const podNetwork = (index) => `10.78.${index}.0/24`;

/** The nodes route to each other's pods. The driver has no route to those, so neither side can reach the other. */
function configureNode({ disk, hosts }, host, index) {
  for (const [other, { address }] of hosts.entries())
    if (other !== index) host.ip(`route add ${podNetwork(other)} via ${address}`);
  const ipam = { type: "host-local", subnet: podNetwork(index), routes: [{ dst: "0.0.0.0/0" }] };
  const bridge = { cniVersion: "0.4.0", name: "pods", type: "bridge", isGateway: true, ipam };
  host.write("cni/pods.conf", JSON.stringify(bridge));
  host.write(
    "containerd.toml",
    `version = 2
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${IMAGE}"
    restrict_oom_score_adj = true
    disable_apparmor = true
    cni = { bin_dir = "/usr/lib/cni", conf_dir = "${disk}/cni" }`,
  );
  const kubelet = {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
    clusterDNS: [hosts[0].address],
    clusterDomain: "cluster.local",
    resolvConf: "",
    volumePluginDir: "/var/lib/volume-plugins",
    // It is to manage nothing of the machine's.
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    evictionHard: {},
    oomScoreAdj: 0,
    failSwapOn: false,
    makeIPTablesUtilChains: false,
  };
  host.write("kubelet.json", JSON.stringify(kubelet));
}

/**
 * Real Kubernetes for the tests of a file: the control plane on the driver's host, two nodes, and a name server.
 * The hosts' own kubeconfig is that of a user with the documented permissions. `kubectl` is the administrator's.
 */
export function useKubernetes() {
  const cgroups = [0, 1].map((index) => `torch-distributor-${process.pid}-${index}`);
  // This comes first, so that it runs after the hosts have shut down.
  afterAll(() => eventually(() => cgroups.forEach(removeCgroups)));
  const network = useNetwork(2);
  const { driver, hosts } = network;
  const asAdmin = () => ({ KUBECONFIG: join(network.shared, "admin") });
  const daemon = (host, argv, env) => host.spawn(argv, { env: { ...asAdmin(), ...env } });

  async function kubectl(args, input = "") {
    const { child, done } = driver.spawn(["kubectl", ...args], { env: asAdmin() });
    child.stdin.on("error", () => {}).end(input);
    const { code, stdout, stderr } = await done;
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }
  const list = async (...args) => JSON.parse(await kubectl(["get", ...args, "--output=json"])).items;

  beforeAll(async () => {
    const { shared } = network;
    const PATH = `${process.env.PATH}:${bin}`;
    network.env = {
      PATH: `${shared}/bin:${PATH}`,
      KUBECONFIG: `${shared}/user`,
      KUBECACHEDIR: `${shared}/cache`,
    };
    fs.mkdirSync(join(shared, "bin"));
    fs.symlinkSync(join(bin, "kubectl"), join(shared, "bin/kubectl"));
    const IMAGE_ARCHIVE = buildImage(join(shared, "image"));
    await startControlPlane(network, daemon);

    const nodes = hosts.map((host, index) => {
      configureNode(network, host, index);
      const argv = ["bash", NODE_SCRIPT, ...makeCgroups(cgroups[index])];
      return daemon(host, argv, { IMAGE_ARCHIVE, NODE_ADDRESS: host.address });
    });
    const zone = `kubernetes cluster.local in-addr.arpa {\nkubeconfig ${shared}/admin\nttl 1\n}`;
    daemon(hosts[0], ["coredns", "-conf", hosts[0].write("Corefile", `. {\n${zone}\n}\n`)]);

    await eventually(() => kubectl(["create", "namespace", NAMESPACE]));
    await kubectl(["create", "--filename=-"], documentedRole());
    await kubectl(["create", "rolebinding", "user", "--role=torch-distributor", "--user=user"]);
    await Promise.all(nodes.map((node) => node.saw("Successfully registered node")));
    await eventually(async () => {
      expect((await list("nodes")).map(({ spec }) => spec.taints)).toEqual([undefined, undefined]);
      await kubectl(["get", "serviceaccount/default", "configmap/kube-root-ca.crt"]);
    });
  }, START_TIMEOUT_MS);

  const leftovers = async () =>
    (await list("pods,jobs,services,secrets")).map(({ kind, metadata }) => `${kind} ${metadata.name}`);

  return { network, kubectl, list, leftovers };
}
