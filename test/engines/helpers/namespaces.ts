// Hosts in namespaces of this machine. The benchmarks use them too, so nothing here imports vitest.

import { type ChildProcessByStdio, execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import type { Readable, Writable } from "node:stream";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";

const NAMESPACES = ["--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];

export const canMakeHosts = spawnSync("unshare", [...NAMESPACES, "ip", "link"]).status === 0;

function readOrNothing(read: () => string) {
  try {
    return read();
  } catch {
    return "";
  }
}

/**
 * A machine of our own making: its network, name, mounts and processes are in namespaces that last as long as one
 * shell does. That shell ends when its input closes, so not even a test run that is killed leaves anything behind.
 */
class Host {
  #holder?: ChildProcessByStdio<Writable, Readable, null>;

  constructor(
    readonly network: Network,
    readonly name: string,
    readonly address: string,
  ) {}

  /** A path in this host's own disk, as the test sees it. The host itself has it under `network.disk`. */
  path(...names: string[]): string {
    return join(this.network.folder, this.name, ...names);
  }

  write(name: string, text: string, mode = 0o755) {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text, { mode });
    return join(this.network.disk, name);
  }

  async boot(all: Host[]) {
    // As on Debian, a host's own name resolves to loopback.
    const names = all.map((each) => `${each === this ? "127.0.1.1" : each.address} ${each.name}\n`);
    this.write("hosts", `127.0.0.1 localhost\n${names.join("")}`);
    fs.mkdirSync(this.path("tmp"));
    // UCX finds interfaces under /sys, of which Slurm needs the rest as it is.
    const setUp = `hostname "$0" && mount --bind "$1" "$2" && mount --bind "$2/hosts" /etc/hosts &&
      mount -t tmpfs -o mode=755 none /run && mkdir /run/sys && mount -t sysfs none /run/sys &&
      mount --bind /run/sys/class/net /sys/class/net && mount --bind /run/sys/devices/virtual/net /sys/devices/virtual/net &&
      ip link set lo up && echo up && read`;
    const shell = ["bash", "-c", setUp, this.name, this.path(), this.network.disk];
    this.#holder = spawn("unshare", [...NAMESPACES, ...shell], { stdio: ["pipe", "pipe", "inherit"] });
    await once(this.#holder.stdout, "data");
  }

  get pid() {
    return this.#holder?.pid;
  }

  /** The command that runs `argv` on this host, in `cwd`. */
  command(argv: string[], cwd = this.network.disk): [string, ...string[]] {
    const enter = [
      `--target=${this.pid}`,
      "--net",
      "--uts",
      "--mount",
      `--pid=/proc/${this.pid}/ns/pid_for_children`,
    ];
    return ["nsenter", ...enter, "env", `--chdir=${cwd}`, `TMPDIR=${this.network.disk}/tmp`, ...argv];
  }

  /** Starts a program. `done` resolves to its code and output, and `saw(text)` when it has printed that. */
  spawn(argv: string[], { cwd, env }: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) {
    const [program, ...args] = this.command(argv, cwd);
    const child = spawn(program, args, { env: { ...process.env, ...this.network.env, ...env } });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const)
      child[name].setEncoding("utf8").on("data", (text: string) => (output[name] += text));
    const done = once(child, "close").then(([code]) => ({ code: code as number | null, ...output }));
    const saw = (text: string, times = 1) =>
      new Promise<void>((resolve, reject) => {
        const look = () => (output.stdout + output.stderr).split(text).length > times && resolve();
        for (const name of ["stdout", "stderr"] as const) child[name].on("data", look);
        void done.then(() =>
          reject(new Error(`${argv[0]} never printed "${text}":\n${output.stdout}${output.stderr}`)),
        );
        look();
      });
    return { child, output, done, saw };
  }

  /** Runs a quick program, and gives what it printed. */
  run(...argv: string[]) {
    const [program, ...args] = this.command(argv);
    return execFileSync(program, args, { encoding: "utf8", env: { ...process.env, ...this.network.env } });
  }

  /** The processes that run here, each with the pid that the test knows it by. */
  processes() {
    const namespace = fs.readlinkSync(`/proc/${this.pid}/ns/pid_for_children`);
    return fs
      .readdirSync("/proc")
      .filter(
        (name) =>
          /^\d+$/.test(name) && readOrNothing(() => fs.readlinkSync(`/proc/${name}/ns/pid`)) === namespace,
      )
      .map((name) => {
        const read = (file: string) =>
          readOrNothing(() => fs.readFileSync(`/proc/${name}/${file}`, "utf8")).split("\0");
        return { pid: Number(name), command: read("cmdline").join(" ").trim(), environment: read("environ") };
      })
      .filter(({ command }) => command);
  }

  /** Kills the process here whose command line has this text. */
  kill(text: string) {
    process.kill(this.processes().findLast(({ command }) => command.includes(text))!.pid, "SIGKILL");
  }

  /** Our agents, ranks and temporary files. */
  leftovers() {
    const processes = this.processes().filter(({ command }) => command.includes(join(packageRoot, "dist")));
    const files = fs.readdirSync(this.path("tmp")).filter((name) => name.startsWith("torch-distributor-"));
    return [...processes.map(({ command }) => command), ...files].map((what) => `${this.name}: ${what}`);
  }

  /** Runs `ip` with each of these arguments in turn. */
  ip(...commands: string[]) {
    this.run("sh", "-ec", commands.map((command) => `ip ${command}`).join("\n"));
  }

  plug(state: string) {
    this.ip(`link set wire ${state}`);
  }

  async shutDown() {
    if (this.#holder?.exitCode !== null) return;
    this.#holder.stdin.end();
    await once(this.#holder, "exit");
  }
}

/**
 * A driver's host and `count` more, on a switch that has no route out. All see this machine's programs, but under
 * `disk` each has files of its own, and `shared` is common to them.
 */
export class Network {
  folder = "";
  disk = "";
  shared = "";
  /** Added to the environment of all that the hosts start. */
  env: NodeJS.ProcessEnv = {};
  readonly driver: Host = new Host(this, "driver", "10.77.0.100");
  readonly hosts: Host[];
  readonly all: Host[];

  constructor(count: number) {
    this.hosts = Array.from(
      { length: count },
      (_, index) => new Host(this, `host${index}`, `10.77.0.${index + 1}`),
    );
    this.all = [this.driver, ...this.hosts];
  }

  /** Lays a cable between two hosts, whose ends are interfaces of these names. */
  readonly connect = (near: Host, far: Host, nearName: string, farName = nearName) => {
    const command = `link add ${nearName} netns ${near.pid} type veth peer name ${farName} netns ${far.pid}`;
    execFileSync("ip", command.split(" "));
  };

  async start() {
    const { driver, hosts, all } = this;
    this.folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "hosts-")));
    for (const name of ["disk", "shared"] as const) fs.mkdirSync((this[name] = join(this.folder, name)));
    await Promise.all(all.map((host) => host.boot(all)));
    driver.ip("link add wire type bridge");
    for (const host of hosts) {
      this.connect(driver, host, host.name, "wire");
      driver.ip(`link set ${host.name} master wire up`);
    }
    for (const host of all) host.ip(`address add ${host.address}/24 dev wire`, "link set wire up");
  }

  async stop() {
    await Promise.all(this.all.map((host) => host.shutDown()));
    fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
