import { setTimeout as sleep } from "node:timers/promises";
import { RemoteHost } from "../../hosts/driver/remote-host.js";
import { dialLink, type Link, Refusal } from "../../link/index.js";
import type { LinkedHost } from "../linked.js";
import type { Api } from "./api.js";
import { type Layout, type Seat, seatsOf } from "./layout.js";
import { endOf, hasPlace, isRunning, type Pod, troubleOf } from "./pods.js";
import { containerName, JOB_LABEL } from "./template.js";

const DEFAULT_START_TIMEOUT_MS = 15 * 60_000;
/** Once all pods run, an agent that is this late is not coming. */
const AGENT_TIMEOUT_MS = 120_000;
/** A start that takes longer than this is worth looking into. */
const SLOW_START_MS = 10_000;

interface Warning {
  involvedObject: { kind: string; name: string };
  reason: string;
  message: string;
}

/** Those that only repeat a pod's status. */
const KNOWN_WARNINGS = new Set(["FailedScheduling", "Failed", "BackOff"]);

/** Watches a job's pods start, tells the user what holds them up, and links up with their agents. */
export class Muster {
  readonly #api: Api;
  readonly #layout: Layout;
  readonly #token: string;
  readonly #container: string;
  readonly #seats: Seat[];
  readonly #hosts = new Map<Seat, LinkedHost>();
  readonly #links: Link[] = [];
  /** Each that we have seen, by name, and undefined once it is gone. */
  readonly #pods = new Map<string, Pod | undefined>();
  #lastFailure?: string;

  constructor(api: Api, layout: Layout, token: string) {
    this.#api = api;
    this.#layout = layout;
    this.#token = token;
    this.#container = containerName(layout);
    this.#seats = seatsOf(layout);
  }

  /** Resolves to the hosts in rank order. */
  async gather(signal: AbortSignal, notify: (message: string) => void): Promise<LinkedHost[]> {
    const { startTimeoutMs = DEFAULT_START_TIMEOUT_MS } = this.#layout.options;
    const began = performance.now();
    const told = new Set<string>();
    let allRunSince: number | undefined;
    for (;;) {
      await this.#look(signal);
      await this.#callAgents(signal);
      if (this.#hosts.size === this.#seats.length) return this.#seats.map((seat) => this.#hosts.get(seat)!);

      const now = performance.now();
      const isLate = now - began > startTimeoutMs;
      const delays = await this.#delays(isLate || now - began > SLOW_START_MS, signal);
      if (this.#allRun()) allRunSince ??= now;
      if (allRunSince && (isLate || now - allRunSince > AGENT_TIMEOUT_MS)) throw await this.#silence(signal);
      if (isLate) {
        const headline = `The job's pods did not start within ${startTimeoutMs / 1000} s (startTimeoutMs).`;
        throw new Error([headline, ...delays, this.#lastFailure].filter(Boolean).join("\n  "));
      }
      for (const delay of delays.filter((each) => !told.has(each))) {
        told.add(delay);
        notify(delay);
      }
      await sleep(now - began > SLOW_START_MS ? 1000 : 250, undefined, { signal });
    }
  }

  /** Ends the links that are left. */
  async dismiss(): Promise<void> {
    await Promise.all(this.#links.map((link) => link.close()));
  }

  get #present(): Pod[] {
    return [...this.#pods.values()].filter((pod) => pod !== undefined);
  }

  get #numPods(): number {
    return this.#layout.groups.flatMap(({ pods }) => pods).length;
  }

  #allRun(): boolean {
    return this.#present.filter((pod) => isRunning(pod, this.#container)).length === this.#numPods;
  }

  /** Notes a failure that may pass, and throws one that will not. */
  #tolerate(error: unknown, what: string): undefined {
    this.#lastFailure = `${what}: ${(error as Error).message}`;
    if (error instanceof Refusal) throw new Error(this.#lastFailure);
  }

  async #look(signal: AbortSignal): Promise<void> {
    const pods = await this.#api
      .list<Pod>(`/pods?labelSelector=${JOB_LABEL}%3D${this.#layout.name}`, signal)
      .catch((error: unknown) => this.#tolerate(error, "The job's pods cannot be listed"));
    if (!pods) return;
    for (const name of this.#pods.keys()) this.#pods.set(name, undefined);
    for (const pod of pods) this.#pods.set(pod.metadata.name, pod);
    for (const [name, pod] of this.#pods) {
      const trouble = pod && troubleOf(pod);
      const fate = trouble?.isFinal ? trouble.text : endOf(pod, this.#container);
      if (fate) throw new Error(`The job cannot start, as its pod ${name} ${fate}`);
    }
  }

  async #callAgents(signal: AbortSignal): Promise<void> {
    const running = this.#present.filter((pod) => isRunning(pod, this.#container));
    const calls = this.#seats.map(async (seat) => {
      const pod = running.find((each) => hasPlace(each, seat.role, seat.index));
      if (!pod || this.#hosts.has(seat)) return;
      const { name } = pod.metadata;
      const link = await this.#dial(name, seat.port, signal).catch((error: unknown) =>
        this.#tolerate(error, `The agent in the pod ${name} cannot be reached`),
      );
      if (!link) return;
      this.#links.push(link);
      const { numProcesses, slot } = seat;
      const remote = await RemoteHost.meet(link);
      this.#hosts.set(seat, { name: `${name} (${pod.spec.nodeName})`, numProcesses, slot, remote });
    });
    await Promise.allSettled(calls);
    await Promise.all(calls);
  }

  /** When a connection drops, the pod may have ended. Saying how is quicker and clearer than waiting in vain. */
  #dial(name: string, port: number, signal: AbortSignal): Promise<Link> {
    let isRedial = false;
    const connect = async (giveUp: AbortSignal) => {
      if (isRedial) {
        const found = this.#api.list<Pod>(`/pods?fieldSelector=metadata.name%3D${name}`, giveUp);
        const end = endOf((await found)[0], this.#container);
        if (end) throw new Refusal(`its pod ${end}`);
      }
      isRedial = true;
      return this.#api.forward(name, port, giveUp);
    };
    return dialLink({ token: this.#token, connect, signal });
  }

  async #delays(inDepth: boolean, signal: AbortSignal): Promise<string[]> {
    // Of pods with the same trouble, one stands for all.
    const troubles = new Map(this.#present.map((pod) => [troubleOf(pod)?.text, pod.metadata.name]));
    const delays = [...troubles].flatMap(([text, name]) => (text ? `The pod ${name} ${text}` : []));
    if (!inDepth) return delays;

    const { name, spawner } = this.#layout;
    // Not everyone may read events.
    const all = await this.#api.list<Warning>("/events?fieldSelector=type%3DWarning", signal).catch(() => []);
    const warnings = all
      .filter(
        ({ involvedObject, reason }) => involvedObject.name.startsWith(name) && !KNOWN_WARNINGS.has(reason),
      )
      // The Secret comes a moment after the first pod.
      .filter(({ message }) => !message.includes(`secret "${name}" not found`))
      .map(({ involvedObject: { kind, name }, message }) => `${kind} ${name}: ${message}`);
    if (this.#pods.size === 0 && warnings.length === 0) {
      const causes =
        spawner.kind === "Job" ? "It may be queued" : "It may be queued, or its operator not running";
      return [`The ${spawner.kind} ${name} has no pods yet. ${causes}.`];
    }
    return [...delays, ...warnings];
  }

  /** Shows the output of the pod that was to start the first missing agent. */
  async #silence(signal: AbortSignal): Promise<Error> {
    const { role, index } = this.#seats.find((seat) => !this.#hosts.has(seat))!;
    const starter =
      this.#present.find((pod) => this.#layout.usesMpirun && pod.metadata.name.includes("-launcher-")) ??
      this.#present.find((pod) => hasPlace(pod, role, index));
    const { name } = (starter ?? this.#present[0]!).metadata;
    const log = await this.#api
      .read(`/pods/${name}/log?container=${this.#container}&tailLines=20`, signal)
      .catch(() => "");
    const headline = `The job's pods run, but only ${this.#hosts.size} of ${this.#seats.length} agents answered.`;
    const output = log.trim() ? [`The last lines of ${name}:`, ...log.trim().split("\n")] : [];
    return new Error([headline, this.#lastFailure, ...output].filter(Boolean).join("\n  "));
  }
}
