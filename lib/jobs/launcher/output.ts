import type { AgentEvent, ProcessSpec } from "../../protocol/messages.js";
import { decodeMetrics } from "../../protocol/metrics.js";
import { unlessAborted } from "../../support/system/abort.js";
import type { Session } from "../link/session.js";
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
    processesOfHost: ProcessSpec[],
  ): Promise<void> {
    const { localRank, outputs } = processesOfHost[rank - processesOfHost[0]!.rank]!;
    const prefix = outputs[stream].terminal ? undefined : this.#plan.prefix?.({ rank, stream, localRank });
    const printed = prefix === undefined ? undefined : this.#printer.print({ rank, stream }, prefix, text);
    const lines = Buffer.from(text.slice(0, -1), "latin1").toString();
    for (const line of lines.replaceAll("\r", "\n").split("\n")) {
      while (this.#pacer.shouldYield) await this.#pacer.nextTurn();
      this.#emit("log", { rank, stream, line });
    }
    if (printed) await this.#unlessInterrupted(printed);
  }

  async draw(event: Extract<AgentEvent, { type: "draw" }>): Promise<void> {
    await this.#unlessInterrupted(this.#printer.draw(event, event.text, event.isPrompt));
  }

  async report({ rank, metrics, checkpoint }: Extract<AgentEvent, { type: "report" }>): Promise<void> {
    while (this.#pacer.shouldYield) await this.#pacer.nextTurn();
    const report = { rank, metrics: decodeMetrics(metrics), ...(checkpoint && { checkpoint }) };
    this.#emit("report", report);
    await this.#plan.onReport?.(report);
  }

  notice(message: string): void {
    const text = `${Buffer.from(message).toString("latin1")}\n`;
    if (this.#plan.prefix) void this.#printer.print({ stream: "stderr" }, "torch-distributor: ", text);
    this.#emit("notice", { message });
  }

  /** Tells the user while a host is silent, since the job then seems to hang. */
  followSilence(name: string, session: Session, notify = (message: string) => this.notice(message)): void {
    const wait = () =>
      `Nothing is coming from ${name}. It has ${session.peerTimeoutMs / 1000} s to come back.`;
    session.onSilence = (isSilent) => notify(isSilent ? wait() : `${name} is back.`);
  }

  /** After the last output of a rank, or of the job. */
  finish(rank?: number): Promise<void> {
    return this.#printer.finish(rank);
  }

  /** A console that nobody reads must not keep an interrupted job from ending. */
  async #unlessInterrupted(printed: Promise<void>): Promise<void> {
    await unlessAborted(printed, this.#interruption).catch(() => {});
  }
}
