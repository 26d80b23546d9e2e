/** The agent's side of `standbyRanks`. python/torch_distributor/_standby.py is the other, and says how a standby works. */
import type { ProcessSpec } from "../../protocol/messages.js";
import { type RankReply, Variable } from "../../protocol/rank.js";
import { isScript } from "../../support/system/programs.js";
import { openOutputs } from "./pipes.js";
import { sendSignal } from "./process-family.js";
import { type Launch, RankChild, RUN_VARIABLES } from "./rank-child.js";

/** A standby starts this long after its rank's last import began, so that it does not slow the rank's own start. */
const START_DELAY_MS = 5000;

/**
 * What may differ between attempts, even if an elastic job's nodes change. PyTorch reads none of these while it is
 * imported. Our hook there asks whether RANK is 0, which never changes.
 */
const VARIABLES = [
  ...RUN_VARIABLES,
  "CROSS_RANK",
  "CROSS_SIZE",
  "GROUP_RANK",
  "GROUP_WORLD_SIZE",
  "MASTER_ADDR",
  "RANK",
  "ROLE_RANK",
  "ROLE_WORLD_SIZE",
  "WORLD_SIZE",
  Variable.standby,
  Variable.statusRank,
];

/** The standby of one rank, from the rank's request on. */
interface Standby {
  imports: string;
  timer: NodeJS.Timeout;
  /** Absent until the timer has fired. */
  child?: RankChild;
}

/** A script in Python's place would run ahead of time, and might read the variables of the earlier attempt. */
const startsWithScript = ({ argv, cwd, env }: Launch) => isScript(argv[0]!, cwd, env);

/** Python processes that have imported PyTorch, one for each of this host's ranks, and wait to take their places. */
export class Standbys {
  readonly #workspace: string;
  readonly #notifyOnce: (message: string) => void;
  readonly #byLocalRank = new Map<number, Standby>();

  constructor(workspace: string, notifyOnce: (message: string) => void) {
    this.#workspace = workspace;
    this.#notifyOnce = notifyOnce;
  }

  /** For a rank that is about to start. */
  warnIfImpossible(launch: Launch): void {
    if (!launch.env[Variable.standby] || !startsWithScript(launch)) return;
    this.#notifyOnce(
      `The ranks get no standbys, as ${launch.argv[0]} is a script. Set PYTHON_EXEC or pythonPath to the Python that it runs.`,
    );
  }

  /** Answers `wants-standby`. One that the rank has asked for earlier lacks an import, and is replaced. */
  prepare(spec: ProcessSpec, launch: Launch, imports: string): void {
    if (startsWithScript(launch)) return;
    void this.#remove(spec.localRank);
    const standby: Standby = {
      imports,
      timer: setTimeout(() => {
        try {
          standby.child = this.#start(spec, launch);
        } catch (error) {
          this.#notifyOnce(`A standby could not start: ${(error as Error).message}`);
        }
      }, START_DELAY_MS),
    };
    this.#byLocalRank.set(spec.localRank, standby);
  }

  /** Answers `get-imports`. */
  importsOf(pid: number): RankReply {
    return { imports: this.#find(pid)?.imports };
  }

  /** Answers `standing-by`. */
  async hold(pid: number, obstacle?: string): Promise<RankReply> {
    if (obstacle === undefined) return (await this.#find(pid)?.child?.idle()) ?? {};
    this.#notifyOnce(`A standby could not import PyTorch, so a restart will use a new process. ${obstacle}`);
    return {};
  }

  /** Whether this process group is a standby's, and so outlasts the attempt. */
  hasGroup(group: number): boolean {
    return this.#find(group) !== undefined;
  }

  /** The standby of this rank, if it is ready and would do in place of a new process. It is the caller's from now on. */
  take({ localRank }: ProcessSpec, launch: Launch): RankChild | undefined {
    const child = this.#byLocalRank.get(localRank)?.child;
    if (!child?.fits(launch)) return undefined;
    this.#byLocalRank.delete(localRank);
    return child;
  }

  /** Resolves when none is left, and none is about to start. */
  async clear(): Promise<void> {
    await Promise.all(Array.from(this.#byLocalRank.keys(), (localRank) => this.#remove(localRank)));
  }

  #find(pid: number): Standby | undefined {
    return [...this.#byLocalRank.values()].find(({ child }) => child?.isRunning && child.pid === pid);
  }

  #start(spec: ProcessSpec, launch: Launch): RankChild {
    // The rank's own start has told the user if there are no terminals.
    const [pipes] = openOutputs(this.#workspace, [spec], () => {});
    const env = { ...launch.env, [Variable.standby]: "is-one" };
    return new RankChild({ ...launch, env }, pipes!, VARIABLES);
  }

  async #remove(localRank: number): Promise<void> {
    const { timer, child } = this.#byLocalRank.get(localRank) ?? {};
    this.#byLocalRank.delete(localRank);
    clearTimeout(timer);
    if (child?.isRunning && child.pid !== undefined) sendSignal(-child.pid, "SIGKILL");
    child?.closeOutputs();
    await child?.exited;
  }
}
