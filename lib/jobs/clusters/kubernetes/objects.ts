import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Kubectl } from "./kubectl.js";
import type { Manifest } from "./manifests.js";
import { JOB_LABEL } from "./template.js";

const CREATE_TIMEOUT_MS = 120_000;
const DELETE_TIMEOUT_MS = 20_000;

/** Runs its arguments if its standard input closes before it has had a line. */
const JANITOR = 'read -r _ || exec "$@"';

function resourceName({ apiVersion, kind, metadata }: Manifest): string {
  const [version, group] = apiVersion.split("/").reverse();
  return `${kind.toLowerCase()}${group ? `.${version}.${group}` : ""}/${metadata.name}`;
}

/** A job's objects in the cluster. Should we be killed before `remove`, they are removed all the same. */
export class Objects {
  readonly #kubectl: Kubectl;
  readonly #manifests: Manifest[];
  readonly #deletion: string[];
  readonly #janitor: ChildProcess;
  readonly #janitorGone: Promise<unknown>;
  #exist = false;

  constructor(kubectl: Kubectl, manifests: Manifest[]) {
    this.#kubectl = kubectl;
    this.#manifests = manifests;
    this.#deletion = ["delete", "--ignore-not-found", "--wait=false", ...manifests.map(resourceName)];
    this.#janitor = spawn("/bin/sh", ["-c", JANITOR, "sh", ...kubectl.command, ...this.#deletion], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.#janitor.stdin!.on("error", () => {});
    this.#janitorGone = once(this.#janitor, "exit").catch(() => {});
  }

  /** Resolves to their namespace. */
  async create(signal: AbortSignal): Promise<string> {
    const [lead, ...others] = this.#manifests;
    const { apiVersion, kind, metadata } = lead!;
    const place = await this.#create([lead!], "jsonpath={.metadata.namespace} {.metadata.uid}", signal);
    this.#exist = true;
    const [namespace, uid] = place.split(" ");
    const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid }];
    const owned = others.map((each) => ({ ...each, metadata: { ...each.metadata, ownerReferences } }));
    await this.#create(owned, "name", signal);
    return namespace!;
  }

  /** Waits for `patienceMs` until the pods are gone too. Rejects with advice if the objects may still be there. */
  async remove(patienceMs: number): Promise<void> {
    const run = (args: string[], timeoutMs: number) =>
      this.#kubectl.run(args, { signal: AbortSignal.timeout(timeoutMs) });
    const { labels } = this.#manifests[0]!.metadata;
    const selector = `--selector=${JOB_LABEL}=${(labels as Record<string, string>)[JOB_LABEL]}`;
    try {
      await run(this.#deletion, DELETE_TIMEOUT_MS);
      await run(["wait", "--for=delete", "--timeout=-1s", "pods", selector], patienceMs).catch(() => {});
    } catch (error) {
      if (!this.#exist) return;
      const command = [...this.#kubectl.command, ...this.#deletion].join(" ");
      throw new Error(
        `The job's objects could not be removed (${(error as Error).message}). Run: ${command}`,
      );
    } finally {
      this.#janitor.stdin!.end("\n");
      await this.#janitorGone;
    }
  }

  async #create(items: Manifest[], output: string, signal: AbortSignal): Promise<string> {
    const deadline = AbortSignal.timeout(CREATE_TIMEOUT_MS);
    try {
      return await this.#kubectl.run(["create", "--filename=-", `--output=${output}`], {
        signal: AbortSignal.any([signal, deadline]),
        input: items.map((item) => JSON.stringify(item)).join("\n"),
        // The janitor must not come before it.
        holds: this.#janitor.stdin!,
      });
    } catch (error) {
      const reason = deadline.aborted ? "the API server did not answer." : (error as Error).message;
      const advice = reason.includes("no matches for kind")
        ? `\nInstall Kubeflow's operator for ${items[0]!.kind}, or use the native backend.`
        : "";
      throw new Error(`kubectl could not create the job: ${reason}${advice}`);
    }
  }
}
