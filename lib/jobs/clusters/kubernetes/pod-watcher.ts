import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_HOST_TIMEOUT_MS } from "../../../protocol/messages.js";
import { RemoteHost } from "../../hosts/driver/remote-host.js";
import { dialLink, type Link, Refusal } from "../../link/index.js";
import type { Verdict } from "../cluster.js";
import type { LinkedHost } from "../linked.js";
import type { Api } from "./api.js";
import { type Layout, type AgentSpec, agentsOf } from "./layout.js";
import { describeExit, isReplica, isRunning, type Pod, startProblemOf } from "./pods.js";
import { containerName, JOB_LABEL } from "./template.js";
import type { CoreV1Event } from "./types.js";

const DEFAULT_START_TIMEOUT_MS = 15 * 60_000;
/** How long the agents may take to answer once all pods are running. */
const AGENT_TIMEOUT_MS = 120_000;
/** After this long, we poll less often, and also read the namespace's warning events for a cause. */
const SLOW_START_MS = 10_000;
const VERDICT_TIMEOUT_MS = 5000;

/** Reasons of events that say no more than the pod's status, which is already shown. */
const REDUNDANT_WARNINGS = new Set(["FailedScheduling", "Failed", "BackOff"]);

/** Watches a job's pods start, tells the user what holds them up, and connects to their agents. */
export class PodWatcher {
  readonly #api: Api;
  readonly #layout: Layout;
  readonly #token: string;
  readonly #container: string;
  readonly #agents: AgentSpec[];
  readonly #hosts = new Map<AgentSpec, LinkedHost>();
  readonly #links: Link[] = [];
  /** Every pod seen so far, by name. A deleted one maps to undefined. */
  readonly #pods = new Map<string, Pod | undefined>();
  #lastFailure?: string;

  constructor(api: Api, layout: Layout, token: string) {
    this.#api = api;
    this.#layout = layout;
    this.#token = token;
    this.#container = containerName(layout);
    this.#agents = agentsOf(layout);
  }

  /** Resolves to the hosts in rank order. */
  async waitForAgents(signal: AbortSignal, notify: (message: string) => void): Promise<LinkedHost[]> {
    const { startTimeoutMs = DEFAULT_START_TIMEOUT_MS } = this.#layout.options;
    const began = performance.now();
    const notified = new Set<string>();
    let allRunSince: number | undefined;
    for (;;) {
      await this.#pollPods(signal);
      await this.#connectAgents(signal);
      if (this.#hosts.size === this.#agents.length)
        return this.#agents.map((agent) => this.#hosts.get(agent)!);

      const now = performance.now();
      const isLate = now - began > startTimeoutMs;
      const delays = await this.#reasonsForDelay(isLate || now - began > SLOW_START_MS, signal);
      if (this.#allRun()) allRunSince ??= now;
      if (allRunSince && (isLate || now - allRunSince > AGENT_TIMEOUT_MS))
        throw await this.#noAgentError(signal);
      if (isLate) {
        const headline = `The job's pods did not start within ${startTimeoutMs / 1000} s (startTimeoutMs).`;
        throw new Error([headline, ...delays, this.#lastFailure].filter(Boolean).join("\n  "));
      }
      for (const delay of delays.filter((each) => !notified.has(each))) {
        notified.add(delay);
        notify(delay);
      }
      await sleep(now - began > SLOW_START_MS ? 1000 : 250, undefined, { signal });
    }
  }

  /**
   * For a pod that ran past its own `activeDeadlineSeconds`. Its status says so only some time after its agent has gone,
   * whereas the event is made before the pod is stopped.
   */
  async verdict(): Promise<Verdict | undefined> {
    const query = "/events?fieldSelector=reason%3DDeadlineExceeded";
    const events = await this.#api
      .list<CoreV1Event>(query, AbortSignal.timeout(VERDICT_TIMEOUT_MS))
      .catch(() => []);
    const pod = events
      .map(({ involvedObject }) => involvedObject.name)
      .find((name = "") => this.#pods.has(name));
    if (!pod) return undefined;
    const message = `The pod ${pod} reached its time limit (DeadlineExceeded).`;
    return { kind: "time-limit", message, isFinal: false };
  }

  /** Closes the connections to agents that are still open. */
  async close(): Promise<void> {
    await Promise.all(this.#links.map((link) => link.close()));
  }

  get #livePods(): Pod[] {
    return [...this.#pods.values()].filter((pod) => pod !== undefined);
  }

  get #numPods(): number {
    return this.#layout.groups.flatMap(({ pods }) => pods).length;
  }

  #allRun(): boolean {
    return this.#livePods.filter((pod) => isRunning(pod, this.#container)).length === this.#numPods;
  }

  /** Keeps a failure for the timeout's message, as the next poll retries. A `Refusal` is permanent, and is thrown. */
  #noteFailure(error: unknown, what: string): undefined {
    this.#lastFailure = `${what}: ${(error as Error).message}`;
    if (error instanceof Refusal) throw new Error(this.#lastFailure);
  }

  async #pollPods(signal: AbortSignal): Promise<void> {
    const pods = await this.#api
      .list<Pod>(`/pods?labelSelector=${JOB_LABEL}%3D${this.#layout.name}`, signal)
      .catch((error: unknown) => this.#noteFailure(error, "The job's pods cannot be listed"));
    if (!pods) return;
    for (const name of this.#pods.keys()) this.#pods.set(name, undefined);
    for (const pod of pods) this.#pods.set(pod.metadata.name, pod);
    for (const [name, pod] of this.#pods) {
      const problem = pod && startProblemOf(pod);
      const failure = problem?.isPermanent ? problem.text : describeExit(pod, this.#container);
      if (failure) throw new Error(`The job cannot start, as its pod ${name} ${failure}`);
    }
  }

  async #connectAgents(signal: AbortSignal): Promise<void> {
    const running = this.#livePods.filter((pod) => isRunning(pod, this.#container));
    const connecting = this.#agents.map(async (agent) => {
      const pod = running.find((each) => isReplica(each, agent.role, agent.index));
      if (!pod || this.#hosts.has(agent)) return;
      const { name } = pod.metadata;
      const link = await this.#dial(name, agent.port, signal).catch((error: unknown) =>
        this.#noteFailure(error, `The agent in the pod ${name} cannot be reached`),
      );
      if (!link) return;
      this.#links.push(link);
      const { numProcesses, slot } = agent;
      const remote = await RemoteHost.connect(link);
      this.#hosts.set(agent, { name: `${name} (${pod.spec.nodeName})`, numProcesses, slot, remote });
    });
    // Every attempt ends before one's error is thrown, so that `close()` finds all the connections.
    await Promise.allSettled(connecting);
    await Promise.all(connecting);
  }

  /** Before each reconnection it checks the pod, so that an evicted or killed one is reported at once, with its reason. */
  #dial(name: string, port: number, signal: AbortSignal): Promise<Link> {
    let isRedial = false;
    const connect = async (giveUp: AbortSignal) => {
      if (isRedial) {
        const found = this.#api.list<Pod>(`/pods?fieldSelector=metadata.name%3D${name}`, giveUp);
        const end = describeExit((await found)[0], this.#container);
        if (end) throw new Refusal(`its pod ${end}`);
      }
      isRedial = true;
      return this.#api.forward(name, port, giveUp);
    };
    const { hostTimeoutMs: peerTimeoutMs = DEFAULT_HOST_TIMEOUT_MS } = this.#layout.request;
    return dialLink({ token: this.#token, peerTimeoutMs, connect, signal });
  }

  async #reasonsForDelay(readEvents: boolean, signal: AbortSignal): Promise<string[]> {
    // Keyed by the text, so that a problem which many pods share is shown once.
    const problems = new Map(this.#livePods.map((pod) => [startProblemOf(pod)?.text, pod.metadata.name]));
    const delays = [...problems].flatMap(([text, name]) => (text ? `The pod ${name} ${text}` : []));
    if (!readEvents) return delays;

    const { name, spawner } = this.#layout;
    // The user's role may not allow listing events, which are only a hint.
    const all = await this.#api
      .list<CoreV1Event>("/events?fieldSelector=type%3DWarning", signal)
      .catch(() => []);
    const warnings = all
      .filter(
        ({ involvedObject, reason = "" }) =>
          involvedObject.name?.startsWith(name) && !REDUNDANT_WARNINGS.has(reason),
      )
      // Harmless: we create the Secret just after the Job that owns it.
      .filter(({ message }) => !message?.includes(`secret "${name}" not found`))
      .map(({ involvedObject: { kind, name }, message }) => `${kind} ${name}: ${message}`);
    if (this.#pods.size === 0 && warnings.length === 0) {
      const causes =
        spawner.kind === "Job" ? "It may be queued" : "It may be queued, or its operator not running";
      return [`The ${spawner.kind} ${name} has no pods yet. ${causes}.`];
    }
    return [...delays, ...warnings];
  }

  /** An error with the last output of the pod that should have started the first missing agent. */
  async #noAgentError(signal: AbortSignal): Promise<Error> {
    const { role, index } = this.#agents.find((agent) => !this.#hosts.has(agent))!;
    const starter =
      this.#livePods.find((pod) => this.#layout.usesMpirun && pod.metadata.name.includes("-launcher-")) ??
      this.#livePods.find((pod) => isReplica(pod, role, index));
    const { name } = (starter ?? this.#livePods[0]!).metadata;
    const log = await this.#api
      .read(`/pods/${name}/log?container=${this.#container}&tailLines=20`, signal)
      .catch(() => "");
    const headline = `The job's pods run, but only ${this.#hosts.size} of ${this.#agents.length} agents answered.`;
    const output = log.trim() ? [`The last lines of ${name}:`, ...log.trim().split("\n")] : [];
    return new Error([headline, this.#lastFailure, ...output].filter(Boolean).join("\n  "));
  }
}
