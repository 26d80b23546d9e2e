import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { onAnyAbort } from "../../support/system/abort.js";
import { removeFolder } from "../../support/system/folders.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import type { AgentCommand, AgentEvent, HostSettings, DriverChannel } from "../../protocol/messages.js";
import { CONFIG_FILE, type RankReply, type RankRequest } from "../../protocol/rank.js";
import { HostAttempt } from "./host-attempt.js";
import { CheckpointClient } from "../checkpoints/client.js";
import { type Checkpoints, type CheckpointStore, openCheckpoints } from "../checkpoints/store.js";
import { DriverRequests } from "./driver-requests.js";
import { hostEnvironment } from "./environment.js";
import { type PortReservation, reservePort } from "./port.js";
import { type RequestServer, serveRequests } from "./requests.js";
import { describeHost } from "./resources.js";

/** Past the shutdown timeout, how long an agent that is shutting down waits for a driver that does not read. */
const DRIVER_WAIT_MS = 2000;

/** Looks after one host's ranks, from `configure` until the channel closes. */
class Agent {
  readonly #driver: DriverChannel;
  readonly #workspace: string;
  readonly #settings: HostSettings;
  readonly #driverRequests = new DriverRequests();
  readonly #channelClosed = new AbortController();
  /** Absent where the driver has the store. */
  readonly #store?: CheckpointStore;
  readonly #checkpoints: Checkpoints;
  #requests?: RequestServer;
  #ports: PortReservation[] = [];
  #attempt?: HostAttempt;
  #resumes = false;
  #isShuttingDown = false;

  constructor(driver: DriverChannel, workspace: string, settings: HostSettings) {
    this.#driver = driver;
    this.#workspace = workspace;
    this.#settings = settings;
    if (!settings.checkpointsOnDriver)
      this.#store = openCheckpoints(settings.storagePath, () => join(workspace, "checkpoints"), {
        endsWithParent: true,
      });
    this.#checkpoints =
      this.#store ??
      new CheckpointClient(
        (request) => this.#driverRequests.ask((id) => driver.send({ type: "checkpoint", id, request })),
        workspace,
      );
  }

  async serve(): Promise<never> {
    const { env, findGpus, config } = this.#settings;
    if (config !== undefined) writeFileSync(join(this.#workspace, CONFIG_FILE), config);
    this.#requests = await serveRequests(this.#workspace, (...request) => this.#answer(...request));
    const hostEnv = hostEnvironment(env, this.#workspace, this.#requests.path);
    void this.#driver.send({ type: "ready", host: await describeHost(this.#workspace, hostEnv, findGpus) });
    for (let next = this.#receive(); ;) {
      const command = await next;
      // Asked for now, so that a command that waits, as for the storage lock, learns of a closed channel.
      next = this.#receive();
      await this.#handleCommand(command, hostEnv);
    }
  }

  /** See the `shut-down` command. */
  async shutDown(): Promise<void> {
    this.#isShuttingDown = true;
    this.#attempt?.stop("SIGTERM");
    const limitMs = Math.min(this.#settings.shutdownTimeoutMs + DRIVER_WAIT_MS, MAX_DURATION_MS);
    setTimeout(() => this.#driver.close(), limitMs).unref();
    await this.#attempt?.finished;
    this.#driver.close();
  }

  async close(): Promise<void> {
    this.#attempt?.stop("SIGTERM");
    this.#driverRequests.end();
    await this.#attempt?.finished;
    await this.#store?.close();
    this.#requests?.close();
    for (const held of this.#ports) held.release();
  }

  #receive(): Promise<AgentCommand> {
    const command = this.#driver.receive();
    command.catch((error: unknown) => this.#channelClosed.abort(error));
    return command;
  }

  async #handleCommand(command: AgentCommand, env: NodeJS.ProcessEnv): Promise<void> {
    switch (command.type) {
      case "prepare": {
        if (command.port !== undefined) {
          await this.#store?.claim({
            signal: this.#channelClosed.signal,
            notify: (message) => void this.#driver.send({ type: "notice", message }),
          });
        }
        const previous = this.#ports.length;
        const port =
          command.port === undefined ? undefined : await this.#holdPort(command.port, command.outward);
        const rankPorts = [];
        while (rankPorts.length < command.numRankPorts)
          rankPorts.push(await this.#holdPort(0, command.outward));
        for (const held of this.#ports.splice(0, previous)) held.release();
        const hasCheckpoint = (await this.#store?.latest()) !== undefined;
        return void this.#driver.send({ type: "prepared", port, rankPorts, hasCheckpoint });
      }
      case "start": {
        if (this.#isShuttingDown) return;
        const { cwd, shutdownTimeoutMs, logFolder = this.#workspace } = this.#settings;
        this.#resumes = command.resumes;
        this.#attempt = new HostAttempt({
          cwd: resolve(this.#workspace, cwd),
          env,
          shutdownTimeoutMs,
          workspace: this.#workspace,
          folder: resolve(this.#workspace, logFolder, `attempt_${command.attempt}`),
          send: (event) => this.#sendAttemptEvent(event),
        });
        return this.#attempt.start(command.processes);
      }
      case "stop":
        return this.#attempt?.stop(command.signal);
      case "signal":
        return this.#attempt?.signal(command.signal);
      case "reply":
        return this.#driverRequests.settle(command);
      case "shut-down":
        return void this.shutDown();
      default:
        throw new Error(`The agent did not expect the command "${command.type}".`);
    }
  }

  /** The driver is to learn that it lost the host, and not that the ranks we stopped have failed or succeeded. */
  async #sendAttemptEvent(event: AgentEvent): Promise<void> {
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
      case "report": {
        const { rank, metrics } = request;
        let checkpoint: string | undefined;
        if (typeof request.checkpoint === "string") {
          if (rank !== 0)
            throw new Error(`Only rank 0 may report a checkpoint, but rank ${rank} passed one.`);
          checkpoint = await this.#checkpoints.commit(request.checkpoint, hungUp);
        }
        const send = (id?: number) => this.#driver.send({ type: "report", id, rank, metrics, checkpoint });
        if (this.#settings.confirmReports) await this.#driverRequests.ask(send);
        else await send();
        return {};
      }
      case "get-checkpoint": {
        const checkpoint = await this.#checkpoints.latest();
        if (checkpoint !== undefined || !this.#resumes) return { checkpoint };
        throw new Error(
          "The job has a checkpoint, but this host cannot see it. " +
            "Give every node the same storage path, on a file system that they share.",
        );
      }
      case "get-finished":
        return { ranks: this.#attempt?.finishedRanks };
      case "error":
        this.#attempt?.recordError(request.file, request.error);
        return {};
      case "exiting":
        this.#attempt?.expectExit(request.pid, request.exitCode);
        return {};
    }
  }
}

/**
 * Serves the driver. However that ends, no process, port or temporary file is left.
 * `ending` does what the `shut-down` command does.
 */
export async function runAgent(driver: DriverChannel, workspace: string, ending: AbortSignal): Promise<void> {
  let agent: Agent | undefined;
  using _ = onAnyAbort([ending], () => (agent ? void agent.shutDown() : driver.close()));
  try {
    const first = await driver.receive();
    if (first.type === "shut-down") return;
    if (first.type !== "configure") throw new Error(`The agent did not expect the command "${first.type}".`);
    agent = new Agent(driver, workspace, first.settings);
    await agent.serve();
  } catch (error) {
    // A job normally ends with the channel closing, which also lands here. Then this send does nothing.
    await driver.send({ type: "error", message: (error as Error).message });
  } finally {
    await agent?.close();
    await removeFolder(workspace);
  }
}
