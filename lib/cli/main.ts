#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { readManifest } from "../package/location.js";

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
  agent: {
    summary: "serve one host of a job; a cluster's engine runs this",
    load: () => import("./agent.js"),
  },
  serve: {
    summary: "run the commands and jobs that clients send to this machine",
    load: () => import("./serve.js"),
  },
  decompose: {
    summary: "split a GraphNet sample into smaller samples, here or on a server",
    load: () => import("./decompose.js"),
  },
  results: {
    summary: "show the trials of a sweep as a table, CSV, JSON or a page",
    load: () => import("./results.js"),
  },
  setup: {
    summary: "get libtorch and the native addon",
    load: () => import("./setup.js"),
  },
  doctor: {
    summary: "check this installation, and say how to mend it",
    load: () => import("./doctor/index.js"),
  },
  bench: {
    summary: "measure the collectives' latency and bandwidth",
    load: () => import("./bench/index.js"),
  },
  federate: {
    summary: "simulate federated learning from a FLUTE config",
    load: () => import("./federate.js"),
  },
};

const BAD_COMMAND_LINE = 2;

async function createProgram(args: string[]): Promise<Command> {
  const { version, description } = readManifest();
  const program = new Command("torch-distributor")
    .description(description)
    .version(version)
    .enablePositionalOptions()
    .exitOverride();

  // Only the subcommand that is asked for is loaded, so none pays for another's imports.
  const wanted = args[0] === "help" ? args[1] : args[0];
  for (const [name, subcommand] of Object.entries(SUBCOMMANDS)) {
    const command = name === wanted ? (await subcommand.load()).default() : new Command();
    program.addCommand(command.name(name).summary(subcommand.summary).exitOverride());
  }
  return program;
}

try {
  const args = process.argv.slice(2);
  await (await createProgram(args)).parseAsync(args, { from: "user" });
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : BAD_COMMAND_LINE;
  } else {
    console.error(`torch-distributor: ${error instanceof Error ? error.message : String(error)}`);
    process.exitCode = 1;
  }
}
