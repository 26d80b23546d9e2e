import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { JOB_TIMEOUT_MS } from "../../../helpers/scenarios.js";
import { eventually, onNode } from "./helpers/cluster.js";
import { machineMounts } from "./helpers/image.js";

const RELAY = fileURLToPath(new URL("helpers/relay.js", import.meta.url));
const REGISTRY = `process.stdin.on("end", process.exit).resume();
  http.createServer(({ url }, response) => response.writeHead(url.includes("busy") ? 503 : 404).end())
    .listen(5000, "127.0.0.1", () => console.log("listening"));`;

export function testFailures({ network, kubectl, list, leftovers }, start) {
  const { driver } = network;
  const errorOf = async (...job) => (await start(...job).outcome()).error.message;

  test(
    "a job keeps its token in the Secret, outlasts its connections, and resumes after a pod is deleted",
    { timeout: JOB_TIMEOUT_MS },
    async () => {
      const relay = driver.spawn([process.execPath, RELAY, driver.address]);
      onTestFinished(() => (relay.child.stdin.end(), relay.done));
      await relay.saw("listening");
      const direct = readFileSync(network.env.KUBECONFIG, "utf8");
      const kubeconfig = driver.write("relayed", direct.replace(":6443", ":6444"));
      const job = start("resume", { maxRestarts: 1, cluster: { kubeconfig } });
      await job.saw("] waiting", 2);
      const pods = await list("pods");
      expect(pods.map(({ spec }) => spec.nodeName)).toEqual(["host0", "host1"]);
      const [master, worker] = pods.map(({ metadata }) => metadata.name);
      const { hostname, subdomain } = pods[1].spec;
      const inMaster = (...argv) => kubectl(["exec", master, "--", ...argv]);
      await eventually(async () =>
        expect(await inMaster("getent", "hosts", `${hostname}.${subdomain}`)).toContain(pods[1].status.podIP),
      );
      expect(() => driver.run("sh", "-c", `ip route get ${pods[1].status.podIP} 2>&1`)).toThrow();

      const [secret] = await list("secrets");
      const token = Buffer.from(secret.data.token, "base64").toString();
      const inPod = await inMaster("sh", "-c", "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ");
      expect(inPod).toContain("rank/main.js");
      const visible = [await list("pods,jobs,services,events"), await kubectl(["logs", master]), job.output];
      expect(JSON.stringify([visible, inPod, driver.processes()])).not.toContain(token);

      relay.child.stdin.write("\n");
      await relay.saw("dropped");
      await eventually(() => expect(relay.output.stdout).toMatch(/dropped\n(connected\n){3}/));

      await kubectl(["delete", "pod", worker, "--wait=false"]);
      const { error, restart, report } = await job.outcome();
      expect(error).toBeUndefined();
      expect(restart).toEqual([`The job lost the host ${worker} (host1): its agent got SIGTERM.`]);
      expect(report.map(({ metrics }) => metrics.resumed)).toEqual([undefined, "step 7", "step 7"]);
      expect(await leftovers()).toEqual([]);
    },
  );

  test("a job whose object a person deletes is not submitted again", async () => {
    const job = start("wait", { maxRestarts: 3 });
    await job.saw("] waiting", 2);
    const { kind, metadata } = (await list("jobs")).find(({ metadata }) => !metadata.ownerReferences);
    await kubectl(["delete", "job", metadata.name, "--wait=false"]);
    expect(await job.outcome()).toMatchObject({
      restart: [],
      error: { reason: "aborted", message: `The ${kind ?? "Job"} ${metadata.name} was deleted.` },
    });
  });

  test.each([
    ["job", { activeDeadlineSeconds: 1 }, "timeout", "reached its time limit (DeadlineExceeded)."],
    ["pod", { activeDeadlineSeconds: 1 }, "timeout", "reached its time limit (DeadlineExceeded)."],
    ["job", { suspend: true }, "host-lost", "was suspended, which is how Kueue preempts a job."],
  ])("a %s that is ended by %j says so", async (kind, spec, reason, text) => {
    const job = start("wait");
    await job.saw("] waiting", 2);
    const objects = await list(`${kind}s`);
    const { name } = (objects.find(({ metadata }) => !metadata.ownerReferences) ?? objects[1]).metadata;
    await kubectl(["patch", kind, name, "--type=merge", "--patch", JSON.stringify({ spec })]);
    expect((await job.outcome()).error).toMatchObject({
      reason,
      message: expect.stringContaining(`${name} ${text}`),
    });
  });

  test("a pod whose agent is killed is named, with how it ended", async () => {
    const job = start("wait");
    await job.saw("] waiting", 2);
    const { metadata } = (await list("pods"))[1];
    const killAgent =
      'for pid in /proc/[0-9]*; do grep -qa -e "--token-[f]ile" $pid/cmdline && kill -9 ${pid#/proc/}; done';
    await kubectl(["exec", metadata.name, "--", "sh", "-c", killAgent]).catch(() => {});
    expect((await job.outcome()).error).toMatchObject({
      reason: "host-lost",
      message: `The job lost the host ${metadata.name} (host1): its pod ended with code 137 (Error).`,
    });
  });

  test("a pod that cannot be scheduled is reported, and goes when its driver is killed", async () => {
    const job = start("wait", { useGpu: true, numProcesses: 1 });
    await job.saw("Insufficient nvidia.com/gpu");
    expect(job.output.stderr).toMatch(
      /^torch-distributor: The pod \S+-master-0-\w+ cannot be scheduled yet: /,
    );
    expect(await leftovers()).toHaveLength(3);
    driver.kill("drive.js");
  });

  test("a job that waits can be cancelled", async () => {
    const job = start("wait", { cluster: onNode("absent") });
    await job.saw("didn't match Pod's node affinity/selector");
    job.cancel();
    expect((await job.outcome()).error.reason).toBe("aborted");
    expect(await leftovers()).toEqual([]);
  });

  test("a job that cannot have its pods gives up in time, and says why", async () => {
    const pod = { ...machineMounts().pod, serviceAccountName: "absent" };
    const job = start("wait", { cluster: { pod, startTimeoutMs: 4000 } });
    expect((await job.outcome()).error.message).toMatch(
      /^The job's pods did not start within 4 s.*\n {2}Job \S+: .*serviceaccount "absent" not found/,
    );
  });

  test("an image that its registry lacks fails the job, while a registry in trouble is only reported", async () => {
    const registry = network.hosts[0].spawn([process.execPath, "--eval", REGISTRY]);
    onTestFinished(() => (registry.child.stdin.end(), registry.done));
    await registry.saw("listening");
    const pulling = (name) => ({ numProcesses: 1, cluster: { image: `localhost:5000/${name}:1` } });
    expect(await errorOf("wait", pulling("absent"))).toMatch(
      /^The job cannot start, as its pod \S+ cannot pull its image: .*absent:1: not found/,
    );
    const job = start("wait", pulling("busy"));
    await job.saw("cannot pull its image");
    job.cancel();
    expect(await job.outcome()).toMatchObject({
      error: { reason: "aborted" },
      notice: expect.arrayContaining([expect.stringContaining("503")]),
    });
  });

  test("an image without this package fails the job, with the pod's own words", async () => {
    expect(await errorOf("wait", { cluster: { packagePath: "/$(HOSTNAME)/$$" }, numProcesses: 1 })).toMatch(
      /ended with code 127 .*\n.* has neither \/\$\(HOSTNAME\)\/\$\$\/dist\/cli\/main.js nor /,
    );
  });

  test("a refusal by the API server is passed on, and what was made before it is removed", async () => {
    expect(await errorOf("wait", { cluster: { namespace: "default" } })).toMatch(
      /^kubectl could not create the job: .*User "user" cannot create resource "jobs"/,
    );
    await kubectl(["create", "quota", "few", "--hard=secrets=0"]);
    onTestFinished(() => kubectl(["delete", "quota", "few"]));
    expect(await errorOf("wait")).toMatch(/^kubectl could not create the job: .*secrets .* is forbidden/);
  });
}
