import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { DriverChannel, HostSettings, ShardFailure } from "../../protocol/messages.js";
import { decodeMetrics } from "../../protocol/metrics.js";
import { CONFIG_FILE, type RankRequest } from "../../protocol/rank.js";
import { numberAt } from "../../support/records/values.js";
import { type StoreAccess, throughDriver } from "../checkpoints/access.js";
import { LocalCopies } from "../checkpoints/copies.js";
import { CheckpointStore, TEMPORARY_CHECKPOINTS } from "../checkpoints/store.js";
import { CheckpointWriter } from "../checkpoints/writer.js";
import { DriverRequests } from "./driver-requests.js";

/** The AWS SDK reads its settings from our own environment, and a job may have them in its `env`. */
function adoptAwsSettings({ env }: HostSettings): void {
  for (const [name, value] of Object.entries(env))
    if (name.startsWith("AWS_") && value) process.env[name] = value;
}

/** What an agent has for one job, through all its attempts: its settings, its checkpoints and its reports. */
export class HostJob {
  readonly settings: HostSettings;
  readonly driverRequests = new DriverRequests();

  readonly #driver: DriverChannel;
  readonly #workspace: string;
  readonly #copies: LocalCopies;
  #ownStore?: CheckpointStore;
  #attemptId = "";
  /** Chosen when an attempt first needs it, so that a job without checkpoints never touches the storage from here. */
  #access?: Promise<StoreAccess>;
  #writer?: CheckpointWriter;
  #hasMissedScore = false;

  constructor(driver: DriverChannel, workspace: string, settings: HostSettings) {
    this.#driver = driver;
    this.#workspace = workspace;
    this.#copies = new LocalCopies(() => workspace);
    this.settings = settings;
    adoptAwsSettings(settings);
    if (settings.config !== undefined) writeFileSync(join(workspace, CONFIG_FILE), settings.config);
  }

  async prepare(attemptId: string, signal: AbortSignal): Promise<void> {
    const { settings } = this;
    await this.#writer?.idle();
    [this.#attemptId, this.#access, this.#writer] = [attemptId, undefined, undefined];
    if (settings.sharesStorage) return;
    this.#ownStore ??= await CheckpointStore.open(settings, () =>
      join(this.#workspace, TEMPORARY_CHECKPOINTS),
    );
    const lock = settings.storagePath ? { endsWithParent: true, signal, notify: this.#notify } : undefined;
    await this.#ownStore.beginAttempt(attemptId, lock);
  }

  /** `workers` are the job's ranks that have a part in a sharded checkpoint, and `ownRanks` this host's ranks. */
  start(workers: number[], ownRanks: number[]): void {
    this.#writer = new CheckpointWriter({
      attempt: this.#attemptId,
      ranks: workers,
      ownRanks: workers.filter((rank) => ownRanks.includes(rank)),
      store: () => this.#store(),
      notify: this.#notify,
      announceFailure: (failure) => void this.#driver.send({ type: "shards-failed", ...failure }),
    });
  }

  abandonShards(failure: ShardFailure): void {
    this.#writer?.abandon(failure);
  }

  async report(request: Extract<RankRequest, { type: "report" }>, hungUp: AbortSignal): Promise<void> {
    const { rank, metrics, checkpoint: folder, sharded } = request;
    let checkpoint: string | undefined;
    if (typeof folder === "string") {
      const offer = { rank, folder, hungUp, score: rank === 0 ? this.#scoreIn(metrics) : undefined };
      checkpoint = await (sharded ? this.#writer!.commitShard(offer) : this.#writer!.commit(offer));
    }
    const send = (id?: number) =>
      this.#driver.send({ type: "report", id, rank, metrics, checkpoint, folder });
    if (this.settings.confirmReports) await this.driverRequests.ask(send);
    else await send();
  }

  async latestCheckpoint(): Promise<string | undefined> {
    const store = await this.#store();
    const name = await store.latest();
    return name && this.#copies.open(store, name);
  }

  async close(): Promise<void> {
    this.driverRequests.end();
    this.abandonShards({ reason: "the job has ended" });
    await this.#writer?.idle();
    await this.#ownStore?.close();
  }

  #store(): Promise<StoreAccess> {
    return (this.#access ??= this.#chooseAccess());
  }

  async #chooseAccess(): Promise<StoreAccess> {
    if (this.#ownStore) return this.#ownStore;
    // This host may lack the AWS SDK, which the driver has.
    const shared =
      this.settings.storagePath && (await CheckpointStore.open(this.settings).catch(() => undefined));
    if (shared && (await shared.isOpenTo(this.#attemptId))) return shared;
    return throughDriver((request) =>
      this.driverRequests.ask((id) => this.#driver.send({ type: "checkpoint", id, request })),
    );
  }

  #scoreIn(metrics: string): number | undefined {
    const metric = this.settings.checkpointConfig?.checkpointScoreAttribute;
    const score = metric === undefined ? undefined : numberAt(decodeMetrics(metrics), metric);
    if (metric !== undefined && score === undefined && !this.#hasMissedScore) {
      this.#hasMissedScore = true;
      this.#notify(`A checkpoint was reported without a number for "${metric}", so it counts as the worst.`);
    }
    return score;
  }

  readonly #notify = (message: string): void => void this.#driver.send({ type: "notice", message });
}
