import type { ForwardWrapper } from "../../torch/nn/hooks.js";
import { type Members, Pass } from "./pass.js";

/** The outermost forward pass that is running. A gather that was started ahead is good only within it. */
interface Run {
  last?: { unit: Unit; pass: Pass };
  ahead?: { unit: Unit; pass: Pass };
}

let run: Run | undefined;

/** The parameters that are gathered together: those of one call of `fullyShard`. */
export class Unit {
  readonly #members: Members;
  readonly #hasInnerUnits: boolean;
  /** The unit that ran after this one last time. */
  #next?: Unit;

  constructor(members: Members, hasInnerUnits: boolean) {
    this.#members = members;
    this.#hasInnerUnits = hasInnerUnits;
  }

  readonly wrapper: ForwardWrapper = (forward) => {
    if (run) return this.#forward(run, forward, false);
    const own: Run = (run = {});
    try {
      // The root's own parameters are the first that the backward pass needs, so they stay.
      return this.#forward(own, forward, this.#hasInnerUnits);
    } finally {
      run = undefined;
      own.ahead?.pass.free();
      if (own.last && own.last.unit !== this) own.last.unit.#next = undefined;
    }
  };

  #forward<Output>(run: Run, forward: () => Output, keep: boolean): Output {
    const { last, ahead } = run;
    if (ahead && ahead.unit !== this) ahead.pass.free();
    const pass = ahead?.unit === this ? ahead.pass : new Pass(this.#members);
    pass.previous = last?.pass;
    if (last) last.unit.#next = this;
    run.last = { unit: this, pass };
    run.ahead = undefined;
    const prefetchNext = () => {
      // By itself, as when it is recomputed, a block is followed by nothing.
      if (!this.#next || (!last && !this.#hasInnerUnits)) return;
      run.ahead = { unit: this.#next, pass: new Pass(this.#next.#members) };
      run.ahead.pass.prefetch();
    };
    if (this.#members.size > 0) return pass.forward(forward, prefetchNext, { keep });
    prefetchNext();
    return forward();
  }
}
