import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { onAnyAbort } from "../../support/system/abort.js";
import { removeFolder } from "../../support/system/folders.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import type {
  AgentCommand,
  AgentEvent,
  DriverChannel,
  HostInfo,
  HostSettings,
} from "../../protocol/messages.js";
import { agentStoreIn, type RankReply, type RankRequest } from "../../protocol/rank.js";
import { rankEnded } from "../checkpoints/shards.js";
import { HostAttempt } from "./host-attempt.js";
import { HostJob } from "./host-job.js";
import { hostEnvironment } from "./environment.js";
import { type PortReservation, reservePort } from "./port.js";
import { type RequestServer, serveRequests, SOCKET_NAME } from "./requests.js";
import { describeHost } from "./resources.js";
import { Standbys } from "./standbys.js";
import { RankStatuses } from "./status.js";
import { StoreServer } from "./store/server.js";

type Command<Type> = Extract<AgentCommand, { type: Type }>;

/** Past the shutdown timeout, how long an agent that is shutting down waits for a driver that does not read. */
const DRIVER_WAIT_MS = 2000;

/** Looks after one host's ranks until the channel closes: through one job, or under `reuseRanks` through many. */
class Agent {
  readonly #driver: DriverChannel;
  readonly #workspace: string;
  readonly #channelClosed = new AbortController();
  readonly #notified = new Set<string>();
  readonly #statuses = new RankStatuses();
  readonly #standbys: Standbys;
  /** Absent between jobs. */
  #currentJob?: HostJob;
  #requests?: RequestServer;
  #env: NodeJS.ProcessEnv = {};
  /** Kept while the settings that it depends on stay the same, since nvidia-smi is slow. */
  #description?: { settings: string; host: HostInfo };
  #ports: PortReservation[] = [];
  /** It stays when this host's ranks have ended, since other hosts' ranks may still use it. */
  #storeServer?: StoreServer;
  #attempt?: HostAttempt;
  #isShuttingDown = false;

  constructor(driver: DriverChannel, workspace: string) {
    this.#driver = driver;
    this.#workspace = workspace;
    this.#standbys = new Standbys(workspace, this.#notifyOnce);
  }

  async serve(): Promise<never> {
    for (let next = this.#receive(); ;) {
      const command = await next;
      // Asked for now, so that a command that waits, as for the storage lock, learns of a closed channel.
      next = this.#receive();
      await this.#handleCommand(command);
    }
  }

  /** See the `shut-down` command. */
  async shutDown(): Promise<void> {
    this.#isShuttingDown = true;
    void this.#driver.send({ type: "leaving" });
    this.#attempt?.stop({ signal: "SIGTERM" });
    const graceMs = this.#currentJob?.settings.shutdownTimeoutMs ?? 0;
    setTimeout(() => this.#driver.close(), Math.min(graceMs + DRIVER_WAIT_MS, MAX_DURATION_MS)).unref();
    await this.#attempt?.finished;
    if (this.#attempt && this.#currentJob?.settings.awaitsCollection)
      await this.#job.driverRequests.ask((id) => this.#driver.send({ type: "collect", id })).catch(() => {});
    this.#driver.close();
  }

  async close(): Promise<void> {
    const ended = this.#attempt?.end();
    this.#currentJob?.driverRequests.end();
    await ended;
    // A storage that is out of reach keeps its lock, which goes stale by itself.
    await this.#endJob().catch(() => {});
    this.#requests?.close();
  }

  get #job(): HostJob {
    if (this.#currentJob) return this.#currentJob;
    throw new Error("The agent has no job.");
  }

  #receive(): Promise<AgentCommand> {
    const command = this.#driver.receive();
    command.catch((error: unknown) => this.#channelClosed.abort(error));
    return command;
  }

  async #handleCommand(command: AgentCommand): Promise<void> {
    switch (command.type) {
      case "configure":
        return this.#configure(command.settings);
      case "prepare":
        return this.#prepare(command);
      case "start":
        return this.#start(command);
      case "stop":
        return this.#attempt?.stop(command);
      case "close-store":
        return this.#closeStoreServer();
      case "resize":
        return this.#attempt?.resize(command.size);
      case "signal":
        return this.#attempt?.signal(command.signal);
      case "status":
        return void this.#sendStatus(command);
      case "abandon-shards":
        return this.#currentJob?.abandonShards(command);
      case "reply":
        return this.#currentJob?.driverRequests.settle(command);
      case "end-job":
        await this.#endJob();
        await this.#emptyWorkspace(command.keep);
        return void this.#driver.send({ type: "job-ended" });
      case "shut-down":
        return void this.shutDown();
      default:
        throw new Error(`The agent did not expect the command "${(command as AgentCommand).type}".`);
    }
  }

  async #configure(settings: HostSettings): Promise<void> {
    if (this.#currentJob) throw new Error(`The agent did not expect the command "configure".`);
    const { env, findGpus } = settings;
    this.#currentJob = new HostJob(this.#driver, this.#workspace, settings);
    this.#requests ??= await serveRequests(this.#workspace, (...request) => this.#answer(...request));
    this.#env = hostEnvironment(env, this.#workspace, this.#requests.path);
    const relevant = JSON.stringify({ env, findGpus });
    if (this.#description?.settings !== relevant)
      this.#description = {
        settings: relevant,
        host: await describeHost(this.#workspace, this.#env, findGpus, this.#notify),
      };
    void this.#driver.send({ type: "ready", host: this.#description.host });
  }

  async #prepare(command: Command<"prepare">): Promise<void> {
    this.#closeStoreServer();
    await this.#job.prepare(command.attemptId, this.#channelClosed.signal);
    const previous = this.#ports.length;
    const port = command.port === undefined ? undefined : await this.#holdPort(command.port, command.outward);
    const rankPorts = [];
    while (rankPorts.length < command.numRankPorts) rankPorts.push(await this.#holdPort(0, command.outward));
    for (const held of this.#ports.splice(0, previous)) held.release();
    const hasIdleRanks = this.#attempt?.hasIdleRanks ?? false;
    void this.#driver.send({ type: "prepared", port, rankPorts, hasIdleRanks });
  }

  async #start({ attempt: number, reuse, workers, processes }: Command<"start">): Promise<void> {
    const { cwd, shutdownTimeoutMs, sendsLogs, logFolder = this.#workspace } = this.#job.settings;
    const attempt = new HostAttempt({
      cwd: resolve(this.#workspace, cwd),
      env: this.#env,
      shutdownTimeoutMs,
      sendsLogs,
      standbys: this.#standbys,
      workspace: this.#workspace,
      folder: resolve(this.#workspace, logFolder, `attempt_${number}`),
      send: (event) => this.#sendAttemptEvent(event),
    });
    const last = this.#attempt;
    const reused = reuse && last && attempt.canReuse(last, processes) ? last : undefined;
    if (!reused) await last?.end();
    const store = processes[0]?.rank === 0 ? agentStoreIn(processes[0].env) : undefined;
    if (store) {
      this.#storeServer = new StoreServer(this.#notify);
      await this.#storeServer.listen(store.address, store.port);
    }
    if (this.#isShuttingDown) return;
    this.#job.start(
      workers,
      processes.map(({ rank }) => rank),
    );
    this.#attempt = attempt;
    attempt.start(processes, reused);
  }

  async #sendStatus({ id, withStacks }: Command<"status">): Promise<void> {
    const running = this.#attempt?.runningRanks ?? [];
    const answers = await this.#statuses.ask(
      running.map(({ rank }) => rank),
      withStacks,
    );
    const ranks = running.map(({ rank, pid }, index) => ({ pid, groups: [], ...answers[index], rank }));
    await this.#driver.send({ type: "status", id, ranks });
  }

  async #endJob(): Promise<void> {
    await this.#standbys.clear();
    await this.#currentJob?.close();
    this.#currentJob = undefined;
    this.#closeStoreServer();
    for (const held of this.#ports.splice(0)) held.release();
  }

  #closeStoreServer(): void {
    this.#storeServer?.close();
    this.#storeServer = undefined;
  }

  async #emptyWorkspace(keep: string[]): Promise<void> {
    const names = readdirSync(this.#workspace).filter((name) => name !== SOCKET_NAME && !keep.includes(name));
    await Promise.all(names.map((name) => removeFolder(join(this.#workspace, name))));
  }

  /** The driver is to learn that it lost the host, and not that the ranks we stopped have failed or succeeded. */
  async #sendAttemptEvent(event: AgentEvent): Promise<void> {
    if (event.type === "exit" && !event.exit.isService)
      this.#currentJob?.abandonShards(rankEnded(event.exit));
    if (this.#isShuttingDown && (event.type === "exit" || event.type === "finished")) return;
    await this.#driver.send(event);
  }

  async #holdPort(wanted: number, outward: boolean): Promise<number> {
    const held = await reservePort(wanted, outward);
    this.#ports.push(held);
    return held.port;
  }

  async #answer(request: RankRequest, hungUp: AbortSignal): Promise<RankReply> {
    switch (request.type) {
      case "report":
        await this.#job.report(request, hungUp);
        return {};
      case "get-checkpoint":
        return { checkpoint: await this.#job.latestCheckpoint() };
      case "returned":
        if (request.obstacle === undefined) return this.#attempt!.keep(request.pid);
        this.#notifyOnce(`The ranks cannot be reused, as ${request.obstacle}.`);
        return {};
      case "wants-standby":
        this.#attempt?.prepareStandby(request.pid, request.imports);
        return {};
      case "get-imports":
        return this.#standbys.importsOf(request.pid);
      case "standing-by":
        return this.#standbys.hold(request.pid, request.obstacle);
      case "status":
        return this.#statuses.hold(request);
      case "get-finished":
        return { ranks: this.#attempt?.finishedRanks };
      case "release-port":
        if (!this.#storeServer?.isInUse) this.#closeStoreServer();
        return { released: !this.#storeServer };
      case "error":
        this.#attempt?.recordError(request.file, request.error);
        return {};
      case "exiting":
        this.#attempt?.expectExit(request.pid, request.exitCode);
        return {};
    }
  }

  /** For what every rank would say, in every attempt. */
  readonly #notifyOnce = (message: string): void => {
    if (!this.#notified.has(message)) this.#notify(message);
    this.#notified.add(message);
  };

  readonly #notify = (message: string): void => void this.#driver.send({ type: "notice", message });
}

/**
 * Serves the driver. However that ends, no process, port or temporary file is left.
 * `ending` does what the `shut-down` command does.
 */
export async function runAgent(driver: DriverChannel, workspace: string, ending: AbortSignal): Promise<void> {
  const agent = new Agent(driver, workspace);
  using _ = onAnyAbort([ending], () => void agent.shutDown());
  try {
    await agent.serve();
  } catch (error) {
    // A job normally ends with the channel closing, which also lands here. Then this send does nothing.
    await driver.send({ type: "error", message: (error as Error).message });
  } finally {
    await agent.close();
    await removeFolder(workspace);
  }
}
