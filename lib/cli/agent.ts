import { Command } from "commander";
import { Variable } from "../protocol/rank.js";
import { joinDriver } from "../remote/host/join.js";
import { serveJob } from "../remote/host/serve.js";
import { endingSignal } from "../remote/host/signals.js";
import type { Invitation } from "../remote/invitation.js";

function takeInvitation(): Invitation {
  const text = process.env[Variable.invitation];
  delete process.env[Variable.invitation];
  if (text) return JSON.parse(Buffer.from(text, "base64url").toString()) as Invitation;
  throw new Error(
    `${Variable.invitation} is not set. A job's driver has its engine run this command, ` +
      "and the engine must pass that variable on.",
  );
}

export default function agentCommand(): Command {
  return new Command()
    .description("Serve one host of a job. A cluster's engine runs this; you need not.")
    .action(async () => {
      const signal = endingSignal();
      await serveJob(await joinDriver(takeInvitation(), signal), { signal });
    });
}
