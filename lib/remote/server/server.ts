import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { serveJob } from "../../jobs/hosts/host/serve.js";
import { type Link, LinkAcceptor, type LinkOptions } from "../../jobs/link/index.js";
import type { AgentChannel } from "../../protocol/messages.js";
import type { GrpcServer } from "./grpc.js";
import { listen, type Listener, type ListenerOptions } from "./listener.js";
import { Unavailable } from "./messages.js";
import { limitRunTime } from "./run-time.js";

export interface ServerOptions extends ListenerOptions, Required<LinkOptions> {
  maxUploadBytes: number;
  maxFiles: number;
  maxRunTimeMs: number;
  maxJobs: number;
  /** Gets a line for each job that starts, ends or is refused. */
  log(line: string): void;
}

const UPLOAD_ADVICE = {
  maxBytes: "Send less, or raise the server's --max-upload-size",
  maxFiles: "Send fewer, or raise the server's --max-files",
};

/** Gives each client that has the token an agent on this host, with a workspace of its own. */
export class JobServer {
  readonly #options: ServerOptions;
  readonly #links: LinkAcceptor;
  readonly #jobs = new Set<Promise<void>>();
  readonly #stop = new AbortController();
  #grpc?: Promise<GrpcServer>;
  #listener?: Listener;
  #numAdmitted = 0;
  #draining = false;

  constructor(options: ServerOptions) {
    this.#options = options;
    setMaxListeners(0, this.#stop.signal);
    this.#links = new LinkAcceptor(options, (link, socket) => {
      void this.#serveLink(link, (socket as Socket).remoteAddress);
    });
  }

  get numJobs(): number {
    return this.#jobs.size;
  }

  /** Resolves to the address. */
  async listen(): Promise<string> {
    this.#listener = await listen(this.#options, (socket, speaksGrpc) => {
      if (speaksGrpc) void this.#serveGrpc(socket);
      else this.#links.take(socket);
    });
    return this.#listener.address;
  }

  /** Refuses new jobs, and closes once the others have ended. Until then their clients can still reconnect. */
  async drain(): Promise<void> {
    this.#draining = true;
    await Promise.all(this.#jobs);
    await Promise.all([this.#links.close(), this.#grpc?.then((grpc) => grpc.close())]);
    this.#listener?.close();
  }

  /** Ends the jobs that run, and closes. */
  stop(): Promise<void> {
    this.#stop.abort(new Unavailable("its server was stopped"));
    return this.drain();
  }

  get #jobOptions() {
    const { maxUploadBytes, maxFiles, maxRunTimeMs } = this.#options;
    return {
      signal: this.#stop.signal,
      limits: { maxBytes: maxUploadBytes, maxFiles, advice: UPLOAD_ADVICE },
      wrapAgent: (agent: AgentChannel) => limitRunTime(agent, maxRunTimeMs),
    };
  }

  #obstacle(): string | undefined {
    const { maxJobs } = this.#options;
    if (this.#draining) return "it is shutting down";
    if (this.#jobs.size < maxJobs) return undefined;
    return `it already runs as many jobs as its limit of ${maxJobs}. Try later, or raise its --max-jobs`;
  }

  /** Counts a job as running until the function that this returns is called, or throws why it cannot run. */
  #admit(client?: string): (outcome: string) => void {
    const obstacle = this.#obstacle();
    if (obstacle) {
      this.#options.log(`refused a job from ${client}: ${obstacle}`);
      throw new Unavailable(obstacle);
    }
    const name = `job ${++this.#numAdmitted} from ${client}`;
    this.#options.log(`${name} started`);
    let resolve: () => void;
    const job = new Promise<void>((ended) => (resolve = ended));
    this.#jobs.add(job);
    return (outcome) => {
      this.#jobs.delete(job);
      this.#options.log(`${name} ended: ${outcome}`);
      resolve();
    };
  }

  async #serveLink(link: Link, client?: string): Promise<void> {
    let end: ((outcome: string) => void) | undefined;
    try {
      end = this.#admit(client);
      end((await serveJob(link, this.#jobOptions)).message);
    } catch (error) {
      end?.((error as Error).message);
      await link.close((error as Error).message);
    }
  }

  async #serveGrpc(socket: Socket): Promise<void> {
    this.#grpc ??= import("./grpc.js").then(
      ({ GrpcServer }) =>
        new GrpcServer({ ...this.#options, job: this.#jobOptions, admit: (client) => this.#admit(client) }),
    );
    (await this.#grpc).take(socket);
  }
}
