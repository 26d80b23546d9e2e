import type { Channel } from "../../../protocol/channel.js";
import type { AgentChannel } from "../../../protocol/messages.js";
import { ClosedByPeer, type Link } from "../../link/index.js";
import { readManifest } from "../../../support/system/package.js";
import { type Introduction, type OutputsRequest, type OutputsSummary, request } from "../requests.js";
import {
  type FileEntry,
  partsOf,
  type Received,
  receiveFiles,
  type ReceiveOptions,
  type TransferOptions,
} from "../../link/transfer/index.js";

/** The driver's view of a host that runs `serveJob` at the other end of a link. */
export class RemoteHost {
  readonly link: Link;
  readonly introduction: Introduction;
  readonly agent: AgentChannel;
  /** Why the link ended, if it has. */
  loss?: Error;

  /** Learns who the host is, and the values there of `variables`. Refuses another version of this package. */
  static async connect(link: Link, variables: string[] = []): Promise<RemoteHost> {
    const introduction = await request(link, "introduce", { variables });
    const { hostname, version } = introduction;
    if (version === readManifest().version) return new RemoteHost(link, introduction);
    throw new Error(
      `${hostname} has torch-distributor ${version}, but the driver has ${readManifest().version}. Install the same version on both.`,
    );
  }

  /** For a host that has said who it is in another way. */
  constructor(link: Link, introduction: Introduction) {
    this.link = link;
    this.introduction = introduction;
    this.agent = link.open("agent") as Channel<object, object> as AgentChannel;
    void link.ended.then((reason) => (this.loss = reason));
  }

  /** The host ended the link itself, which it does once nothing of the job is left there. */
  get hasCleanedUp(): boolean {
    return this.loss instanceof ClosedByPeer;
  }

  /** Writes files into the host's workspace, or into a folder of it. */
  async put(
    entries: readonly FileEntry[],
    { signal, onProgress, ...target }: TransferOptions & { into?: string; checkpoint?: boolean } = {},
  ): Promise<void> {
    await request(this.link, "put", target, {
      signal,
      use: (exchange) => exchange.sendFiles(partsOf(entries, onProgress)).then(() => exchange.receive()),
    });
  }

  /** Copies a file of the workspace, or the contents of one of its folders, into `folder`. */
  get(
    path: string,
    folder: string,
    { checkpoint, ...options }: ReceiveOptions & { checkpoint?: boolean } = {},
  ): Promise<Received> {
    return request(
      this.link,
      "get",
      { path, checkpoint },
      {
        signal: options.signal,
        use: (exchange) => receiveFiles(exchange.receiveFiles(), folder, options),
      },
    );
  }

  /** Lets the workspace's files import the host's packages. `project` is the driver's folder. */
  async linkPackages(project: string): Promise<void> {
    await request(this.link, "packages", { project });
  }

  /** Has the host note the state of a folder in its workspace, for `getOutputs`. */
  async watch(folder: string): Promise<void> {
    await request(this.link, "watch", { folder });
  }

  /** Copies the outputs that were written since `watch` into a folder, which is asked for only if there are any. */
  getOutputs(
    details: OutputsRequest,
    makeFolder: () => string,
    signal?: AbortSignal,
  ): Promise<OutputsSummary & { files: string[] }> {
    return request(this.link, "outputs", details, {
      signal,
      async use(exchange) {
        const { numFiles, ...summary } = await exchange.receive();
        const files = numFiles > 0 ? (await receiveFiles(exchange.receiveFiles(), makeFolder())).files : [];
        return { ...summary, files };
      },
    });
  }

  /** Ends the job there. Resolves when the host has cleaned up, is lost, or has had `timeoutMs` to do so. */
  async release(timeoutMs: number): Promise<void> {
    this.agent.close();
    const timer = setTimeout(() => this.link.abandon(new Error("it did not clean up in time")), timeoutMs);
    await this.link.ended;
    clearTimeout(timer);
    await this.link.close();
  }
}
