import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { requirePipes, unrefChild } from "../../../support/system/descriptors.js";
import type { Verdict } from "../cluster.js";
import type { Kubectl } from "./kubectl.js";
import type { Manifest } from "./manifests.js";
import { JOB_LABEL } from "./template.js";

const CREATE_TIMEOUT_MS = 120_000;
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
    const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid }];
    const owned = others.map((each) => ({ ...each, metadata: { ...each.metadata, ownerReferences } }));
    await this.#create(owned, "name", signal);
    return namespace!;
  }

  /** Whether the job's object was deleted, or has reached its deadline. A pod that went by itself is neither. */
  async verdict(): Promise<Verdict | undefined> {
    const owner = this.#manifests[0]!;
    const name = `The ${owner.kind} ${owner.metadata.name}`;
    const fields = "{.metadata.name} {.metadata.deletionTimestamp} {.status.conditions[*].reason}";
    const get = ["get", resourceName(owner), "--ignore-not-found", `--output=jsonpath=${fields}`];
    // The user's role may not allow this, and the loss of a host is then all that we know.
    const printed = await this.#kubectl
      .run(get, { signal: AbortSignal.timeout(GET_TIMEOUT_MS) })
      .catch(() => undefined);
    if (printed === undefined) return undefined;
    const [found, deletedAt, ...reasons] = printed.split(" ");
    if (!found || deletedAt) return { kind: "cancelled", message: `${name} was deleted.`, isFinal: true };
    if (!reasons.includes("DeadlineExceeded")) return undefined;
    return {
      kind: "time-limit",
      message: `${name} reached its time limit (DeadlineExceeded).`,
      isFinal: false,
    };
  }

  unref(): void {
    unrefChild(this.#cleaner);
  }

  /** Deletes the objects, and waits up to `podTimeoutMs` for their pods to go. Rejects, with the command to run, if they may remain. */
  async remove(podTimeoutMs: number): Promise<void> {
    const run = (args: string[], timeoutMs: number) =>
      this.#kubectl.run(args, { signal: AbortSignal.timeout(timeoutMs) });
    const { labels } = this.#manifests[0]!.metadata;
    const selector = `--selector=${JOB_LABEL}=${(labels as Record<string, string>)[JOB_LABEL]}`;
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
      const advice = reason.includes("no matches for kind")
        ? `\nInstall Kubeflow's operator for ${items[0]!.kind}, or use the native backend.`
        : "";
      throw new Error(`kubectl could not create the job: ${reason}${advice}`);
    }
  }
}
