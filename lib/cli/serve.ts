import { Command, Option } from "commander";
import { LOOPBACK, SERVER_PORT } from "../support/system/addresses.js";
import { shouldOutliveHangUp } from "../support/system/signals.js";
import { readCredential, readToken } from "../jobs/hosts/credentials.js";
import { DEFAULT_PEER_TIMEOUT_MS } from "../jobs/link/link.js";
import { JobServer } from "../remote/server/server.js";
import * as read from "./values.js";

interface Flags {
  host: string;
  port: number;
  tokenFile: string;
  tlsCert?: string;
  tlsKey?: string;
  maxUploadSize: number;
  maxFiles: number;
  maxJobs: number;
  /** These two are in milliseconds. */
  maxRunTime: number;
  clientTimeout: number;
}

const MIN_TOKEN_LENGTH = 16;
/** The link's heartbeat comes each second. */
const MIN_CLIENT_TIMEOUT_MS = 2000;

const log = (line: string) => console.error(`${new Date().toISOString()} ${line}`);

const byteCount = (text: string) =>
  read.parseSize(text) ?? read.refuse("Expected a size, such as 500MB or 16GiB.");

function secondsOfAtLeast(minMs: number): (text: string) => number {
  return (text) => {
    const ms = read.secondsToMs(text);
    return ms >= minMs ? ms : read.refuse(`Expected at least ${minMs / 1000} s.`);
  };
}

const positive = (text: string) => read.integer(text, 1);

const setting = (spelling: string, help: string, parse: (text: string) => unknown, standard: string) =>
  new Option(spelling, help).argParser((text) => parse(text)).default(parse(standard), standard);

function readStrongToken(path: string): string {
  const token = readToken(path);
  if (token.length >= MIN_TOKEN_LENGTH) return token;
  throw new Error(
    `Whoever guesses the token can run any command here, so it needs ${MIN_TOKEN_LENGTH} characters or more. ` +
      `Make one with: openssl rand -hex 32 > ${path}`,
  );
}

function obeySignals(server: JobServer): void {
  const stop = () => {
    log(`stopping; jobs to end: ${server.numJobs}`);
    void server.stop();
  };
  process.on("SIGINT", stop).on("SIGTERM", () => {
    log(`draining; jobs to wait for: ${server.numJobs}. SIGINT ends them now`);
    void server.drain();
  });
  process.on("SIGHUP", shouldOutliveHangUp() ? () => log("ignoring SIGHUP") : stop);
}

async function serve(flags: Flags): Promise<void> {
  const { host, port, tlsCert, tlsKey, maxFiles, maxJobs } = flags;
  if (!tlsCert !== !tlsKey) read.refuse("--tls-cert and --tls-key go together.");
  const server = new JobServer({
    host,
    port,
    token: readStrongToken(flags.tokenFile),
    tls: tlsCert
      ? { cert: readCredential("certificate", tlsCert), key: readCredential("key", tlsKey!) }
      : undefined,
    maxUploadBytes: flags.maxUploadSize,
    maxFiles,
    maxJobs,
    maxRunTimeMs: flags.maxRunTime,
    peerTimeoutMs: flags.clientTimeout,
    log,
  });
  const address = await server.listen();
  obeySignals(server);
  console.log(`Listening on ${address}${tlsCert ? " with TLS" : ""}`);
}

export default function serveCommand(): Command {
  const command = new Command()
    .description("Run the commands and jobs that clients with the token send, as the user who runs this.")
    .requiredOption("--token-file <file>", "holds the token that clients need")
    .option("--tls-cert <file>", "this server's certificate, in PEM")
    .option("--tls-key <file>", "its private key, in PEM")
    .action(serve);
  for (const option of [
    setting(
      "--host <address>",
      "where to listen; any but loopback needs TLS",
      read.withoutBrackets,
      LOOPBACK,
    ),
    setting("--port <port>", "0 takes a free one", read.port, String(SERVER_PORT)),
    setting("--max-upload-size <size>", "the most that a job may send", byteCount, "16GiB"),
    setting("--max-files <count>", "the most files and folders that a job may send", positive, "100000"),
    setting("--max-run-time <seconds>", "how long a job may run", secondsOfAtLeast(1), "86400"),
    setting("--max-jobs <count>", "how many jobs may run at once", positive, "4"),
    setting(
      "--client-timeout <seconds>",
      "how long a client may be silent before its job is ended",
      secondsOfAtLeast(MIN_CLIENT_TIMEOUT_MS),
      String(DEFAULT_PEER_TIMEOUT_MS / 1000),
    ),
  ])
    command.addOption(option);
  return command;
}
