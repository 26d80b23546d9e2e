import type { AgentEvent, ProcessSpec, RankActivity } from "../../../protocol/messages.js";
import { decodeMetrics } from "../../../protocol/metrics.js";
import type { Host } from "../../clusters/cluster.js";
import type { RankStatus } from "./status.js";
import { findWaits } from "./waits.js";

type Event<Type> = Extract<AgentEvent, { type: Type }>;

/** Longer than an agent waits for its ranks. */
const ANSWER_TIMEOUT_MS = 3000;
/** Tests shorten it. */
const STUCK_MS = Number(process.env.TORCH_DISTRIBUTOR_STUCK_MS) || 60_000;
const CHECKS_UNTIL_STUCK = 12;

/** Shared by all jobs, so that a late answer to one is not taken for the next one's on the same hosts. */
let nextId = 0;

/** Knows what the ranks of one attempt are doing, and tells the user of a collective that has waited for a minute. */
export class RankMonitor implements Disposable {
  readonly #hosts: Host[];
  readonly #processes: ProcessSpec[][];
  readonly #notify: (message: string) => void;
  readonly #lastReports = new Map<number, { metrics: string; time: number }>();
  readonly #questions = new Map<number, (ranks?: Event<"status">["ranks"]) => void>();
  /** For how many checks each wait has lasted. */
  #ages = new Map<string, number>();
  #timer?: NodeJS.Timeout;
  #hasEnded = false;

  constructor(hosts: Host[], processes: ProcessSpec[][], notify: (message: string) => void) {
    this.#hosts = hosts;
    this.#processes = processes;
    this.#notify = notify;
    if (processes.flat().length > 1) this.#checkLater();
  }

  noteReport({ rank, metrics }: Event<"report">): void {
    this.#lastReports.set(rank, { metrics, time: Date.now() });
  }

  noteAnswer({ id, ranks }: Event<"status">): void {
    this.#questions.get(id)?.(ranks);
  }

  async statuses(): Promise<RankStatus[]> {
    const activities = await this.#ask(true);
    const waits = findWaits(activities);
    return this.#processes.flatMap((onHost, index) =>
      onHost.map(({ rank }) => {
        const [activity, wait, report] = [activities.get(rank), waits.get(rank), this.#lastReports.get(rank)];
        return {
          rank,
          host: this.#hosts[index]!.name,
          pid: activity?.pid,
          lastReport: report && { ...report, metrics: decodeMetrics(report.metrics) },
          waitingIn: wait?.call,
          waitingFor: wait?.missing,
          stack: activity?.stack,
        };
      }),
    );
  }

  [Symbol.dispose](): void {
    this.#hasEnded = true;
    clearTimeout(this.#timer);
    for (const answer of this.#questions.values()) answer();
  }

  async #ask(withStacks: boolean): Promise<Map<number, RankActivity>> {
    const answers = await Promise.all(this.#hosts.map((host) => this.#askHost(host, withStacks)));
    return new Map(answers.flat().map((activity) => [activity.rank, activity]));
  }

  async #askHost({ agent }: Host, withStacks: boolean): Promise<Event<"status">["ranks"]> {
    const id = nextId++;
    let timer: NodeJS.Timeout | undefined;
    const ranks = await new Promise<Event<"status">["ranks"] | undefined>((resolve) => {
      this.#questions.set(id, resolve);
      timer = setTimeout(resolve, ANSWER_TIMEOUT_MS, undefined);
      void agent.send({ type: "status", id, withStacks });
    });
    clearTimeout(timer);
    this.#questions.delete(id);
    return ranks ?? [];
  }

  #checkLater(): void {
    if (this.#hasEnded) return;
    this.#timer = setTimeout(
      () => void this.#check().then(() => this.#checkLater()),
      STUCK_MS / CHECKS_UNTIL_STUCK,
    );
  }

  async #check(): Promise<void> {
    const waits = [...findWaits(await this.#ask(false)).values()].filter(({ missing }) => missing.length > 0);
    const wereStuck = [...this.#ages].filter(([, age]) => age >= CHECKS_UNTIL_STUCK).map(([key]) => key);
    this.#ages = new Map(waits.map(({ key }) => [key, (this.#ages.get(key) ?? -1) + 1]));
    // Ranks that come late to the same trouble get no notice of their own.
    if (
      wereStuck.some((key) => this.#ages.has(key)) ||
      ![...this.#ages.values()].includes(CHECKS_UNTIL_STUCK)
    )
      return;
    const { describeWaits } = await import("./text.js");
    const sentences = describeWaits(await this.statuses());
    if (sentences.length > 0 && !this.#hasEnded)
      this.#notify(`A collective has waited for ${STUCK_MS / 1000} s. ${sentences.join(" ")}`);
  }
}
