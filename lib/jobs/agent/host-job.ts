import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { DriverChannel, HostSettings } from "../../protocol/messages.js";
import { CONFIG_FILE, type RankRequest } from "../../protocol/rank.js";
import { CheckpointClient } from "../checkpoints/client.js";
import { type Checkpoints, type CheckpointStore, openCheckpoints } from "../checkpoints/store.js";
import { DriverRequests } from "./driver-requests.js";

/** What an agent has for one job, through all its attempts: its settings, its checkpoints and its reports. */
export class HostJob {
  readonly settings: HostSettings;
  readonly driverRequests = new DriverRequests();
  /** Absent where the driver has the store. */
  readonly store?: CheckpointStore;
  /** Whether the first host's own store had a checkpoint when the attempt began. */
  resumes = false;

  readonly #driver: DriverChannel;
  readonly #checkpoints: Checkpoints;

  constructor(driver: DriverChannel, workspace: string, settings: HostSettings) {
    this.#driver = driver;
    this.settings = settings;
    if (!settings.checkpointsOnDriver)
      this.store = openCheckpoints(settings.storagePath, () => join(workspace, "checkpoints"), {
        endsWithParent: true,
      });
    this.#checkpoints =
      this.store ??
      new CheckpointClient(
        (request) => this.driverRequests.ask((id) => driver.send({ type: "checkpoint", id, request })),
        workspace,
      );
    if (settings.config !== undefined) writeFileSync(join(workspace, CONFIG_FILE), settings.config);
  }

  async report(request: Extract<RankRequest, { type: "report" }>, hungUp: AbortSignal): Promise<void> {
    const { rank, metrics } = request;
    let checkpoint: string | undefined;
    if (typeof request.checkpoint === "string") {
      if (rank !== 0) throw new Error(`Only rank 0 may report a checkpoint, but rank ${rank} passed one.`);
      checkpoint = await this.#checkpoints.commit(request.checkpoint, hungUp);
    }
    const send = (id?: number) => this.#driver.send({ type: "report", id, rank, metrics, checkpoint });
    if (this.settings.confirmReports) await this.driverRequests.ask(send);
    else await send();
  }

  async latestCheckpoint(): Promise<string | undefined> {
    const checkpoint = await this.#checkpoints.latest();
    if (checkpoint !== undefined || !this.resumes) return checkpoint;
    throw new Error(
      "The job has a checkpoint, but this host cannot see it. " +
        "Give every node the same storage path, on a file system that they share.",
    );
  }
}
