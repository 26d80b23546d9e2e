import type { AgentEvent } from "../../protocol/messages.js";
import { decodeMetrics } from "../../protocol/metrics.js";
import { unlessAborted } from "../../support/system/abort.js";
import type { Emit } from "./events.js";
import { Pacer } from "./pacer.js";
import type { JobPlan } from "./plan.js";
import { Printer } from "./printer.js";

/** Takes lines, reports and notices to the console and to the job's listeners. What a listener throws is passed on. */
export class JobOutput {
  readonly #plan: Pick<JobPlan, "prefix" | "onReport">;
  readonly #emit: Emit;
  readonly #interruption: AbortSignal;
  readonly #printer = new Printer();
  readonly #pacer = new Pacer();

  constructor(plan: JobPlan, emit: Emit, interruption: AbortSignal) {
    this.#plan = plan;
    this.#emit = emit;
    this.#interruption = interruption;
  }

  /** Resolves once the lines are printed, which slows the ranks to the pace of whoever reads the console. */
  async log(
    { rank, stream, text }: Extract<AgentEvent, { type: "output" }>,
    localRank: number,
  ): Promise<void> {
    const prefix = this.#plan.prefix?.({ rank, stream, localRank });
    const printed = prefix === undefined ? undefined : this.#printer.print(stream, prefix, text);
    const lines = Buffer.from(text.slice(0, -1), "latin1").toString();
    for (const line of lines.replaceAll("\r", "\n").split("\n")) {
      while (this.#pacer.shouldYield) await this.#pacer.nextTurn();
      this.#emit("log", { rank, stream, line });
    }
    // A console that nobody reads must not keep an interrupted job from ending.
    if (printed) await unlessAborted(printed, this.#interruption).catch(() => {});
  }

  async report({ rank, metrics, checkpoint }: Extract<AgentEvent, { type: "report" }>): Promise<void> {
    while (this.#pacer.shouldYield) await this.#pacer.nextTurn();
    const report = { rank, metrics: decodeMetrics(metrics), ...(checkpoint && { checkpoint }) };
    this.#emit("report", report);
    await this.#plan.onReport?.(report);
  }

  notice(message: string): void {
    const text = `${Buffer.from(message).toString("latin1")}\n`;
    if (this.#plan.prefix) void this.#printer.print("stderr", "torch-distributor: ", text);
    this.#emit("notice", { message });
  }

  finish(): void {
    this.#printer.finish();
  }
}
