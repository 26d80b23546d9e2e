import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { packageRoot, until } from "../../helpers/sandbox.js";

const NAMESPACES = ["--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];

export const canMakeHosts = spawnSync("unshare", [...NAMESPACES, "ip", "link"]).status === 0;

function readOrNothing(read) {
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
  #holder;

  constructor(network, name, address) {
    Object.assign(this, { network, name, address });
  }

  /** A path in this host's own disk, as the test sees it. The host itself has it under `network.disk`. */
  path(...names) {
    return join(this.network.folder, this.name, ...names);
  }

  write(name, text, mode = 0o755) {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text, { mode });
    return join(this.network.disk, name);
  }

  async boot(all) {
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
    return this.#holder.pid;
  }

  /** The command that runs `argv` on this host, in `cwd`. */
  command(argv, cwd = this.network.disk) {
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
  spawn(argv, { cwd, env } = {}) {
    const [program, ...args] = this.command(argv, cwd);
    const child = spawn(program, args, { env: { ...process.env, ...this.network.env, ...env } });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
    const done = once(child, "close").then(([code]) => ({ code, ...output }));
    const saw = (text, times = 1) =>
      new Promise((resolve, reject) => {
        const look = () => (output.stdout + output.stderr).split(text).length > times && resolve();
        for (const name of ["stdout", "stderr"]) child[name].on("data", look);
        void done.then(() =>
          reject(new Error(`${argv[0]} never printed "${text}":\n${output.stdout}${output.stderr}`)),
        );
        look();
      });
    return { child, output, done, saw };
  }

  /** Runs a quick program, and gives what it printed. */
  run(...argv) {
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
        const read = (file) =>
          readOrNothing(() => fs.readFileSync(`/proc/${name}/${file}`, "utf8")).split("\0");
        return { pid: Number(name), command: read("cmdline").join(" ").trim(), environment: read("environ") };
      })
      .filter(({ command }) => command);
  }

  /** Kills the process here whose command line has this text. */
  kill(text) {
    process.kill(this.processes().findLast(({ command }) => command.includes(text)).pid, "SIGKILL");
  }

  /** Our agents, ranks and temporary files. */
  leftovers() {
    const processes = this.processes().filter(({ command }) => command.includes(join(packageRoot, "dist")));
    const files = fs.readdirSync(this.path("tmp")).filter((name) => name.startsWith("torch-distributor-"));
    return [...processes.map(({ command }) => command), ...files].map((what) => `${this.name}: ${what}`);
  }

  /** Runs `ip` with each of these arguments in turn. */
  ip(...commands) {
    this.run("sh", "-ec", commands.map((command) => `ip ${command}`).join("\n"));
  }

  plug(state) {
    this.ip(`link set wire ${state}`);
  }

  async shutDown() {
    if (this.#holder?.exitCode !== null) return;
    this.#holder.stdin.end();
    await once(this.#holder, "exit");
  }
}

/**
 * For the tests of a file or a `describe`: a driver's host and `count` more, on a switch that has no route out. All
 * see this machine's programs, but under `disk` each has files of its own, and `shared` is common to them.
 */
export function useNetwork(count) {
  const network = {
    folder: "",
    disk: "",
    shared: "",
    /** Added to the environment of all that the hosts start. */
    env: {},
    /** Lays a cable between two hosts, whose ends are interfaces of these names. */
    connect(near, far, nearName, farName = nearName) {
      const command = `link add ${nearName} netns ${near.pid} type veth peer name ${farName} netns ${far.pid}`;
      execFileSync("ip", command.split(" "));
    },
    /** Resolves once no host has anything of a job left. */
    untilClean: () =>
      until(() => {
        const leftovers = all.flatMap((host) => host.leftovers());
        if (leftovers.length > 0) throw new Error(`Left behind:\n${leftovers.join("\n")}`);
      }),
  };
  const driver = new Host(network, "driver", "10.77.0.100");
  const hosts = Array.from(
    { length: count },
    (_, index) => new Host(network, `host${index}`, `10.77.0.${index + 1}`),
  );
  const all = [driver, ...hosts];

  beforeAll(async () => {
    network.folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "hosts-")));
    for (const name of ["disk", "shared"]) fs.mkdirSync((network[name] = join(network.folder, name)));
    await Promise.all(all.map((host) => host.boot(all)));
    driver.ip("link add wire type bridge");
    for (const host of hosts) {
      network.connect(driver, host, host.name, "wire");
      driver.ip(`link set ${host.name} master wire up`);
    }
    for (const host of all) host.ip(`address add ${host.address}/24 dev wire`, "link set wire up");
  });

  afterAll(async () => {
    await Promise.all(all.map((host) => host.shutDown()));
    fs.rmSync(network.folder, { recursive: true, force: true, maxRetries: 5 });
  });

  return Object.assign(network, { driver, hosts });
}
