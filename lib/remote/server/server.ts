import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { serveJob } from "../../jobs/hosts/host/serve.js";
import { type Link, LinkAcceptor, type LinkOptions } from "../../jobs/link/index.js";
import { listen, type Listener, type ListenerOptions } from "./listener.js";
import { limitRunTime } from "./run-time.js";

export interface ServerOptions extends ListenerOptions, LinkOptions {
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
  readonly #acceptor: LinkAcceptor;
  readonly #jobs = new Set<Promise<void>>();
  readonly #stop = new AbortController();
  #listener?: Listener;
  #numAdmitted = 0;
  #draining = false;

  constructor(options: ServerOptions) {
    this.#options = options;
    this.#acceptor = new LinkAcceptor(options, (link, socket) =>
      this.#admit(link, (socket as Socket).remoteAddress),
    );
    setMaxListeners(0, this.#stop.signal);
  }

  get numJobs(): number {
    return this.#jobs.size;
  }

  /** Resolves to the address. */
  async listen(): Promise<string> {
    this.#listener = await listen(this.#options, (socket) => this.#acceptor.take(socket));
    return this.#listener.address;
  }

  /** Refuses new jobs, and closes once the others have ended. Until then their clients can still reconnect. */
  async drain(): Promise<void> {
    this.#draining = true;
    await Promise.all(this.#jobs);
    await this.#acceptor.close();
    this.#listener?.close();
  }

  /** Ends the jobs that run, and closes. */
  stop(): Promise<void> {
    this.#stop.abort(new Error("its server was stopped"));
    return this.drain();
  }

  #obstacle(): string | undefined {
    const { maxJobs } = this.#options;
    if (this.#draining) return "it is shutting down";
    if (this.#jobs.size < maxJobs) return undefined;
    return `it already runs as many jobs as its limit of ${maxJobs}. Try later, or raise its --max-jobs`;
  }

  #admit(link: Link, client?: string): void {
    const obstacle = this.#obstacle();
    if (obstacle) {
      this.#options.log(`refused a job from ${client}: ${obstacle}`);
      return void link.close(obstacle);
    }
    const name = `job ${++this.#numAdmitted} from ${client}`;
    this.#options.log(`${name} started`);
    const job = this.#serve(link).then((reason) => {
      this.#jobs.delete(job);
      this.#options.log(`${name} ended: ${reason.message}`);
    });
    this.#jobs.add(job);
  }

  async #serve(link: Link): Promise<Error> {
    const { maxUploadBytes, maxFiles, maxRunTimeMs } = this.#options;
    try {
      return await serveJob(link, {
        limits: { maxBytes: maxUploadBytes, maxFiles, advice: UPLOAD_ADVICE },
        signal: this.#stop.signal,
        oversee: (agent) => limitRunTime(agent, maxRunTimeMs),
      });
    } catch (error) {
      await link.close((error as Error).message);
      return error as Error;
    }
  }
}
