#!/usr/bin/env node
import { Command, CommanderError, InvalidArgumentError } from "commander";
import { readManifest } from "../support/system/package.js";
import { note } from "./note.js";

interface Subcommand {
  summary: string;
  /** The module's default export makes the command, with its flags and its action. */
  load(): Promise<{ default: () => Command }>;
}

const SUBCOMMANDS: Record<string, Subcommand> = {
  run: {
    summary: "start a script on several processes, as torchrun does",
    load: () => import("./run/index.js"),
  },
  jobs: {
    summary: "list the background jobs",
    load: () => import("./jobs/list.js"),
  },
  status: {
    summary: "show what each rank of a background job is doing",
    load: () => import("./jobs/status.js"),
  },
  logs: {
    summary: "print or follow a background job's output",
    load: () => import("./jobs/logs.js"),
  },
  cancel: {
    summary: "end a background job",
    load: () => import("./jobs/cancel.js"),
  },
  results: {
    summary: "show a sweep, or the jobs in a log folder, as a table, CSV, JSON or a page",
    load: () => import("./results.js"),
  },
  federate: {
    summary: "simulate federated learning from a FLUTE config",
    load: () => import("./federate.js"),
  },
  serve: {
    summary: "run the commands and jobs that clients send to this machine",
    load: () => import("./serve.js"),
  },
  decompose: {
    summary: "split a GraphNet sample into smaller samples, here or on a server",
    load: () => import("./decompose.js"),
  },
  setup: {
    summary: "get libtorch and the native addon",
    load: () => import("./setup.js"),
  },
  cache: {
    summary: "list or prune the cached libtorch versions and addons",
    load: () => import("./cache.js"),
  },
  doctor: {
    summary: "check this installation, and say how to mend it",
    load: () => import("./doctor/index.js"),
  },
  bench: {
    summary: "measure the collectives' latency and bandwidth",
    load: () => import("./bench/index.js"),
  },
  agent: {
    summary: "serve one host of a job; a cluster's engine runs this",
    load: () => import("./agent.js"),
  },
};

const BAD_COMMAND_LINE = 2;

/** Gives commander's errors our prefix, and makes it throw where it would exit. */
function withOurErrors(command: Command): Command {
  return command
    .exitOverride()
    .configureOutput({ outputError: (text) => note(text.replace(/^error: /, "").trimEnd()) });
}

async function createProgram(args: string[]): Promise<Command> {
  const { version, description } = readManifest();
  const program = withOurErrors(new Command("torch-distributor"))
    .description(description)
    .version(version)
    .enablePositionalOptions();

  // Only the subcommand that is asked for is loaded, so none pays for another's imports.
  const wanted = args[0] === "help" ? args[1] : args[0];
  for (const [name, subcommand] of Object.entries(SUBCOMMANDS)) {
    const command = name === wanted ? (await subcommand.load()).default() : new Command();
    program.addCommand(withOurErrors(command).name(name).summary(subcommand.summary));
  }
  return program;
}

try {
  const args = process.argv.slice(2);
  await (await createProgram(args)).parseAsync(args, { from: "user" });
} catch (error) {
  if (error instanceof CommanderError) {
    // Commander prints its own errors, but not one that an action throws with refuse().
    if (error instanceof InvalidArgumentError) note(error.message);
    process.exitCode = error.exitCode === 0 ? 0 : BAD_COMMAND_LINE;
  } else {
    note(error instanceof Error ? error.message : String(error));
    process.exitCode = 1;
  }
}
