import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { requirePipes, unrefChild } from "../../../support/system/descriptors.js";
import type { Verdict } from "../cluster.js";
import type { Kubectl } from "./kubectl.js";
import type { Manifest } from "./manifests.js";
import { JOB_LABEL } from "./template.js";
import type { V1OwnerReference } from "./types.js";

const CREATE_TIMEOUT_MS = 120_000;
const LONGEST_QUEUE_POLL_MS = 5000;
const GET_TIMEOUT_MS = 5000;
const DELETE_TIMEOUT_MS = 20_000;

/**
 * A script that waits on a pipe from the driver. A line means that the driver has cleaned up. If the pipe closes
 * without one, the driver was killed, and the script runs its arguments: `kubectl delete`.
 */
const DELETE_IF_DRIVER_DIES = 'read -r _ || exec "$@"';

function resourceName({ apiVersion, kind, metadata }: Manifest): string {
  const [version, group] = apiVersion.split("/").reverse();
  return `${kind.toLowerCase()}${group ? `.${version}.${group}` : ""}/${metadata.name}`;
}

/** What to do about kubectl's refusal to create an object of this kind, if we know. */
function adviceFor(kind: string, refusal: string): string | undefined {
  if (refusal.includes("no matches for kind")) {
    if (kind === "TrainJob")
      return 'Install Kubeflow Trainer, or use the native backend. For the older Training Operator, use "kubeflow".';
    const newer =
      kind === "PyTorchJob" ? ' Kubeflow 1.11 and newer have only TrainJob: use "trainer" there.' : "";
    return `Install Kubeflow's operator for ${kind}, or use the native backend.${newer}`;
  }
  if (/unknown field "spec\.runtimePatches"/.test(refusal))
    return "This Kubeflow Trainer is older than 2.2. Upgrade it, or use the native backend.";
  if (/unknown field "spec\.runtimePatches/.test(refusal))
    return "A TrainJob can set only some of a pod's fields. Put the others in a runtime, and name it in cluster.runtime.";
  return undefined;
}

/** A job's objects in the cluster. A detached process deletes them if the driver is killed before `remove()`. */
export class Objects {
  readonly #kubectl: Kubectl;
  readonly #manifests: Manifest[];
  readonly #deletion: string[];
  readonly #cleaner: ChildProcess;
  readonly #cleanerExited: Promise<unknown>;
  #mayExist = false;

  constructor(kubectl: Kubectl, manifests: Manifest[]) {
    this.#kubectl = kubectl;
    this.#manifests = manifests;
    this.#deletion = ["delete", "--ignore-not-found", "--wait=false", ...manifests.map(resourceName)];
    this.#cleaner = spawn(
      "/bin/sh",
      ["-c", DELETE_IF_DRIVER_DIES, "sh", ...kubectl.command, ...this.#deletion],
      {
        detached: true,
        stdio: ["pipe", "ignore", "ignore"],
      },
    );
    requirePipes(this.#cleaner);
    this.#cleaner.stdin!.on("error", () => {});
    this.#cleanerExited = once(this.#cleaner, "exit").catch(() => {});
  }

  /** Resolves to their namespace. */
  async create(signal: AbortSignal): Promise<string> {
    const [owner, ...others] = this.#manifests;
    const { apiVersion, kind, metadata } = owner!;
    const printed = await this.#create([owner!], "jsonpath={.metadata.namespace} {.metadata.uid}", signal);
    this.#mayExist = true;
    const [namespace, uid] = printed.split(" ");
    const ownerReferences: V1OwnerReference[] = [{ apiVersion, kind, name: metadata.name, uid: uid! }];
    const owned = others.map((each) => ({ ...each, metadata: { ...each.metadata, ownerReferences } }));
    await this.#create(owned, "name", signal);
    return namespace!;
  }

  /** Resolves when Kueue has admitted the job, however long that takes. */
  async waitInQueue(queue: string, signal: AbortSignal, notify: (message: string) => void): Promise<void> {
    notify(`${this.#title} is in the queue ${queue}. If it stays there, "kubectl get workloads" says why.`);
    for (let pauseMs = 250; ; pauseMs = Math.min(1.5 * pauseMs, LONGEST_QUEUE_POLL_MS)) {
      await sleep(pauseMs, undefined, { signal });
      const state = await this.#readState().catch(({ message }: Error) => {
        // A place in the queue should outlast a network fault.
        if (/forbidden/i.test(message)) throw new Error(`kubectl cannot follow the job: ${message}`);
      });
      if (state?.isDeleted) throw new Error(`${this.#title} was deleted.`);
      if (state && !state.isSuspended) return;
    }
  }

  /** Why the cluster ended the job's object, if it did. */
  async verdict(): Promise<Verdict | undefined> {
    // The user's role may not allow this, and the loss of a host is then all that we know.
    const state = await this.#readState().catch(() => undefined);
    if (state?.isDeleted) return { kind: "cancelled", message: `${this.#title} was deleted.`, isFinal: true };
    if (state?.isSuspended) {
      const message = `${this.#title} was suspended, which is how Kueue preempts a job.`;
      return { kind: "preempted", message, isFinal: false };
    }
    if (!state?.isPastDeadline) return undefined;
    const message = `${this.#title} reached its time limit (DeadlineExceeded).`;
    return { kind: "time-limit", message, isFinal: false };
  }

  unref(): void {
    unrefChild(this.#cleaner);
  }

  /** Deletes the objects, and waits up to `podTimeoutMs` for their pods to go. Rejects, with the command to run, if they may remain. */
  async remove(podTimeoutMs: number): Promise<void> {
    const run = (args: string[], timeoutMs: number) =>
      this.#kubectl.run(args, { signal: AbortSignal.timeout(timeoutMs) });
    const { labels } = this.#manifests[0]!.metadata;
    const selector = `--selector=${JOB_LABEL}=${labels![JOB_LABEL]}`;
    try {
      await run(this.#deletion, DELETE_TIMEOUT_MS);
      await run(["wait", "--for=delete", "--timeout=-1s", "pods", selector], podTimeoutMs).catch(() => {});
    } catch (error) {
      if (!this.#mayExist) return;
      const command = [...this.#kubectl.command, ...this.#deletion].join(" ");
      throw new Error(
        `The job's objects could not be removed (${(error as Error).message}). Run: ${command}`,
      );
    } finally {
      this.#cleaner.stdin!.end("\n");
      await this.#cleanerExited;
    }
  }

  get #title(): string {
    const { kind, metadata } = this.#manifests[0]!;
    return `The ${kind} ${metadata.name}`;
  }

  async #readState(): Promise<Record<"isDeleted" | "isSuspended" | "isPastDeadline", boolean>> {
    const fields =
      "{.metadata.name} {.metadata.deletionTimestamp} {.spec.suspend}{.spec.runPolicy.suspend} {.status.conditions[*].reason}";
    const get = [
      "get",
      resourceName(this.#manifests[0]!),
      "--ignore-not-found",
      `--output=jsonpath=${fields}`,
    ];
    const printed = await this.#kubectl.run(get, { signal: AbortSignal.timeout(GET_TIMEOUT_MS) });
    const [found, deletedAt, suspend, ...reasons] = printed.split(" ");
    return {
      isDeleted: !found || Boolean(deletedAt),
      isSuspended: suspend === "true",
      isPastDeadline: reasons.includes("DeadlineExceeded"),
    };
  }

  async #create(items: Manifest[], output: string, signal: AbortSignal): Promise<string> {
    const deadline = AbortSignal.timeout(CREATE_TIMEOUT_MS);
    try {
      return await this.#kubectl.run(["create", "--filename=-", `--output=${output}`], {
        signal: AbortSignal.any([signal, deadline]),
        input: items.map((item) => JSON.stringify(item)).join("\n"),
        // If the driver is killed now, the cleaner must not delete the objects before this command has created them.
        keepOpen: this.#cleaner.stdin!,
      });
    } catch (error) {
      // We ended kubectl, and the server may have had its request by then.
      this.#mayExist ||= signal.aborted || deadline.aborted;
      const reason = deadline.aborted ? "the API server did not answer." : (error as Error).message;
      const lines = [`kubectl could not create the job: ${reason}`, adviceFor(items[0]!.kind, reason)];
      throw new Error(lines.filter(Boolean).join("\n"));
    }
  }
}
