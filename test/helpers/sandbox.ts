import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterEach, beforeEach, expect, vi } from "vitest";
import { TorchDistributor, TrainingError } from "torch-distributor";

export const packageRoot = fileURLToPath(new URL("../..", import.meta.url));
export const cli = join(packageRoot, "dist/cli/main.js");
const realTmpdir = tmpdir();

/** Waits are long, for a busy machine. Each test is so made that the wrong behaviour would never end. */
export const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });
export const FOREVER_MS = 1e9;

export function quiet(options = {}) {
  return new TorchDistributor({ numProcesses: 2, stdio: "silent", ...options });
}

export async function failureOf(promise) {
  const error = await promise.then(
    (value) => expect.unreachable(`The job succeeded, with ${String(value)}`),
    (error) => error,
  );
  if (!(error instanceof TrainingError)) throw error;
  return error;
}

/** The events of one kind, as they come. */
export function collect(emitter, name) {
  const events = [];
  emitter.on(name, (event) => events.push(event));
  return events;
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** As `ps` gives it: "R" runs or is ready to, "S" waits, "T" is stopped. */
export function stateOf(pid) {
  return /\) (\w) [^)]*$/.exec(fs.readFileSync(`/proc/${pid}/stat`, "utf8"))[1];
}

function startedWith(variable) {
  return fs.readdirSync("/proc").flatMap((name) => {
    try {
      return fs.readFileSync(`/proc/${name}/environ`, "utf8").split("\0").includes(variable)
        ? [Number(name)]
        : [];
    } catch {
      return [];
    }
  });
}

/** A project folder and a TMPDIR for each test, which fails if it leaves a process or a temporary file behind. */
export function useSandbox() {
  const sandbox = {
    folder: "",
    path: (...names) => join(sandbox.folder, ...names),
    read: (...names) => fs.readFileSync(sandbox.path(...names), "utf8"),
    has: (...names) => fs.existsSync(sandbox.path(...names)),

    write(name, text) {
      fs.mkdirSync(dirname(sandbox.path(name)), { recursive: true });
      fs.writeFileSync(sandbox.path(name), text, { mode: 0o755 });
      return sandbox.path(name);
    },

    /** All that this test has started, directly or not. */
    processes: () => startedWith(`TEST_SANDBOX=${sandbox.folder}`),
    leftovers: () => [
      ...sandbox.processes().map((pid) => `process ${pid}`),
      // tsx and PyTorch keep caches of their own there.
      ...fs.readdirSync(sandbox.path("tmp")).filter((name) => !/^(tsx-|torchinductor_)/.test(name)),
    ],

    spawn(program, args, { env, ...options } = {}) {
      const child = spawn(program, args, {
        cwd: sandbox.folder,
        env: { ...process.env, ...env },
        ...options,
      });
      const output = { stdout: "", stderr: "" };
      for (const name of ["stdout", "stderr"]) {
        child[name]?.setEncoding("utf8").on("data", (text) => (output[name] += text));
      }
      const done = once(child, "close").then(([code, signal]) => ({ code, signal, ...output }));
      const saw = (text, times = 1) =>
        until(() =>
          expect((output.stdout + output.stderr).split(text).length, output.stderr).toBeGreaterThan(times),
        );
      return { child, done, saw };
    },
    node: (args, options) => sandbox.spawn(process.execPath, args, options),
    /** Bound by files' modes, as root is not. */
    nodeWithoutPrivileges: (args, options) =>
      process.getuid() === 0
        ? sandbox.spawn(
            "setpriv",
            ["--bounding-set=-all", "--inh-caps=-all", process.execPath, ...args],
            options,
          )
        : sandbox.node(args, options),
    run: (args, options) => sandbox.node([cli, "run", ...args.map(String)], options),
  };

  beforeEach(() => {
    sandbox.folder = fs.realpathSync(fs.mkdtempSync(join(realTmpdir, "launch-")));
    for (const name of ["tmp", "node_modules"]) fs.mkdirSync(sandbox.path(name));
    fs.symlinkSync(packageRoot, sandbox.path("node_modules/torch-distributor"));
    sandbox.write("package.json", '{ "type": "module" }');
    vi.stubEnv("TMPDIR", sandbox.path("tmp"));
    vi.stubEnv("TEST_SANDBOX", sandbox.folder);
  });

  afterEach(() => {
    const leftovers = sandbox.leftovers();
    for (const pid of sandbox.processes()) process.kill(pid, "SIGKILL");
    vi.unstubAllEnvs();
    fs.rmSync(sandbox.folder, { recursive: true, force: true, maxRetries: 5 });
    expect(leftovers).toEqual([]);
  });

  return sandbox;
}
