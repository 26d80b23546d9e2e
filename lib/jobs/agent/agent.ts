import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { AgentCommand, HostSettings, LauncherChannel } from "../../protocol/messages.js";
import { CONFIG_FILE, type RankReply, type RankRequest } from "../../protocol/rank.js";
import { Attempt } from "./attempt.js";
import { type Checkpoints, openCheckpoints } from "../checkpoints/store.js";
import { Confirmations } from "./confirmations.js";
import { checkpointsAt } from "../checkpoints/distant.js";
import { hostEnvironment } from "./environment.js";
import { type PortReservation, reservePort } from "./port.js";
import { type RequestServer, serveRequests } from "./requests.js";
import { describeHost } from "./resources.js";

/** Looks after one host's ranks, from `configure` until the channel closes. */
class Agent {
  readonly #launcher: LauncherChannel;
  readonly #workspace: string;
  readonly #settings: HostSettings;
  readonly #confirmations = new Confirmations();
  #checkpoints: Checkpoints;
  #requests?: RequestServer;
  #ports: PortReservation[] = [];
  #attempt?: Attempt;
  #resumes = false;

  constructor(launcher: LauncherChannel, workspace: string, settings: HostSettings) {
    this.#launcher = launcher;
    this.#workspace = workspace;
    this.#settings = settings;
    this.#checkpoints = openCheckpoints(settings, join(workspace, "checkpoints"));
  }

  async serve(): Promise<never> {
    const { env, findGpus, config } = this.#settings;
    if (config !== undefined) writeFileSync(join(this.#workspace, CONFIG_FILE), config);
    this.#requests = await serveRequests(this.#workspace, (...request) => this.#answer(...request));
    const hostEnv = hostEnvironment(env, this.#workspace, this.#requests.path);
    void this.#launcher.send({ type: "ready", host: await describeHost(this.#workspace, hostEnv, findGpus) });
    for (;;) await this.#obey(await this.#launcher.receive(), hostEnv);
  }

  async close(): Promise<void> {
    this.#attempt?.stop("SIGTERM");
    this.#confirmations.end();
    await this.#attempt?.finished;
    await this.#checkpoints.idle();
    this.#requests?.close();
    for (const held of this.#ports) held.release();
  }

  async #obey(command: AgentCommand, env: NodeJS.ProcessEnv): Promise<void> {
    switch (command.type) {
      case "prepare": {
        // A commit can outlast the rank that asked for it, and the next attempt's ranks must agree on the latest.
        await this.#checkpoints.idle();
        const previous = this.#ports.length;
        const port =
          command.port === undefined ? undefined : await this.#holdPort(command.port, command.outward);
        const rankPorts = [];
        while (rankPorts.length < command.numRankPorts)
          rankPorts.push(await this.#holdPort(0, command.outward));
        for (const held of this.#ports.splice(0, previous)) held.release();
        const hasCheckpoint = (await this.#checkpoints.latest()) !== undefined;
        return void this.#launcher.send({ type: "prepared", port, rankPorts, hasCheckpoint });
      }
      case "start": {
        const { cwd, shutdownTimeoutMs, logFolder = this.#workspace } = this.#settings;
        this.#resumes = command.resumes;
        if (command.checkpointSocket) this.#checkpoints = checkpointsAt(command.checkpointSocket);
        this.#attempt = new Attempt({
          cwd: resolve(this.#workspace, cwd),
          env,
          shutdownTimeoutMs,
          workspace: this.#workspace,
          folder: resolve(this.#workspace, logFolder, `attempt_${command.attempt}`),
          send: (event) => this.#launcher.send(event),
        });
        return this.#attempt.start(command.processes);
      }
      case "stop":
        return this.#attempt?.stop(command.signal);
      case "signal":
        return this.#attempt?.signal(command.signal);
      case "confirm":
        return this.#confirmations.confirm(command.id, command.error);
      default:
        throw new Error(`The agent did not expect the command "${command.type}".`);
    }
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
        const send = (id?: number) => this.#launcher.send({ type: "report", id, rank, metrics, checkpoint });
        if (this.#settings.confirmReports) return this.#confirmations.wait(send);
        await send();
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
      case "exiting":
        this.#attempt?.expectExit(request.pid, request.exitCode);
        return {};
    }
  }
}

/** Creates `workspace` and serves the launcher. However that ends, no process, port or temporary file is left. */
export async function runAgent(launcher: LauncherChannel, workspace: string): Promise<void> {
  let agent: Agent | undefined;
  try {
    const first = await launcher.receive();
    if (first.type !== "configure") throw new Error(`The agent did not expect the command "${first.type}".`);
    mkdirSync(workspace, { mode: 0o700 });
    agent = new Agent(launcher, workspace, first.settings);
    await agent.serve();
  } catch (error) {
    // The usual way out is a closed channel, and then this goes nowhere.
    await launcher.send({ type: "error", message: (error as Error).message });
  } finally {
    await agent?.close();
    rmSync(workspace, { recursive: true, force: true, maxRetries: 3 });
  }
}
