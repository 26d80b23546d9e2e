import { Command } from "commander";
import { endingSignal } from "../jobs/agent/signals.js";
import { Variable } from "../protocol/rank.js";
import { readToken } from "../jobs/hosts/credentials.js";
import { awaitDriver } from "../jobs/hosts/host/await-driver.js";
import { joinDriver } from "../jobs/hosts/host/join.js";
import { serveJob } from "../jobs/hosts/host/serve.js";
import type { Invitation } from "../jobs/hosts/invitation.js";
import * as read from "./values.js";

function takeInvitation(): Invitation {
  const text = process.env[Variable.invitation];
  delete process.env[Variable.invitation];
  if (text) return JSON.parse(Buffer.from(text, "base64url").toString()) as Invitation;
  throw new Error(
    `${Variable.invitation} is not set. A job's driver has its engine run this command, ` +
      "and the engine must pass that variable on.",
  );
}

const mpiLocalRank = () => Number(process.env.OMPI_COMM_WORLD_LOCAL_RANK ?? process.env.MPI_LOCALRANKID ?? 0);

export default function agentCommand(): Command {
  return new Command()
    .description("Serve one host of a job. A cluster's engine runs this; you need not.")
    .option("--port <port>", "wait for the driver on loopback, at this port plus MPI's local rank", read.port)
    .option("--token-file <file>", "the token that the driver must then have")
    .action(async ({ port, tokenFile }: { port?: number; tokenFile?: string }) => {
      const signal = endingSignal();
      if (port !== undefined) {
        if (!tokenFile) read.refuse("--port needs --token-file.");
        return awaitDriver(port + mpiLocalRank(), readToken(tokenFile), signal);
      }
      await serveJob(await joinDriver(takeInvitation(), signal), { signal, waitsAsLongAsDriver: true });
    });
}
