import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { fileURLToPath } from "node:url";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { until } from "../../helpers/sandbox.js";
import { useNetwork } from "../helpers/network.js";
import { requires } from "../helpers/python.js";
import { canServe, useServer } from "./helpers/server.js";

const CLIENT = fileURLToPath(new URL("helpers/client.js", import.meta.url));
const SLEEP = `trap 'echo stopped; exit' TERM; echo early > $OUTPUT_WORKSPACE/early; sleep 1000 & echo waiting; wait`;
/** Ends when the test lets it. */
const UNTIL_GO = `echo waiting; until [ -e $TMPDIR/../go ]; do sleep 0.1; done; echo late > $OUTPUT_WORKSPACE/late`;

requires(canServe, "openssl and root")("RemoteExecutor, with a server on another host over TLS", () => {
  const network = useNetwork(1);
  const { driver } = network;
  const [host] = network.hosts;
  const server = useServer(network);
  const read = (name) => fs.readFileSync(driver.path("work", name), "utf8");
  const workFolder = () => fs.readdirSync(driver.path("work")).sort();

  beforeEach(() => {
    for (const path of [driver.path("work"), host.path("go")])
      fs.rmSync(path, { recursive: true, force: true });
    driver.write("work/in/notes/hello.txt", "hello");
  });

  function execute(script, options = {}, access = {}) {
    const all = { inputDir: "in", outputDir: "out", command: ["sh", "-c", script], ...options };
    const args = [{ ...server.access(), ...access }, all].map((each) => JSON.stringify(each));
    const client = driver.spawn([process.execPath, CLIENT, ...args], { cwd: `${network.disk}/work` });
    const cancel = () => void client.child.stdin.end();
    onTestFinished(() => (cancel(), client.done));
    const outcome = async () => {
      const { code, stdout, stderr } = await client.done;
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout.trimEnd().split("\n").at(-1));
    };
    return { ...client, cancel, outcome };
  }

  test("sends a folder, streams the log live, and brings back the output", async () => {
    await server.start();
    const weights = randomBytes(10e6);
    driver.write("work/in/weights.bin", weights);
    const client = execute(
      `hostname; cp -r weights.bin $INPUT_WORKSPACE/notes $OUTPUT_WORKSPACE; ${UNTIL_GO}`,
    );
    await client.saw("host0\nwaiting\n");
    host.write("go", "");
    expect(await client.outcome()).toEqual({
      result: {
        exitCode: 0,
        files: ["late", "notes/hello.txt", "weights.bin"],
        skipped: [],
        logFile: `${network.disk}/work/out/remote.log`,
      },
      progress: { upload: [10e6 + 5, 10e6 + 5], download: [10e6 + 10, 10e6 + 10] },
    });
    expect(weights.equals(fs.readFileSync(driver.path("work/out/weights.bin")))).toBe(true);
    expect([read("out/remote.log"), workFolder()]).toEqual(["host0\nwaiting\n", ["in", "out"]]);
    expect(server.jobLeftovers()).toEqual([]);
  });

  test("brings back a failing command's exit code, log and files", async () => {
    await server.start();
    const client = execute("echo half > $OUTPUT_WORKSPACE/part; echo it broke >&2; exit 42");
    expect((await client.outcome()).result).toMatchObject({ exitCode: 42, files: ["part"] });
    expect([read("out/part"), read("out/remote.log"), client.output.stderr]).toEqual([
      "half\n",
      "it broke\n",
      "it broke\n",
    ]);
  });

  test("runs nothing for a wrong token or an untrusted certificate, and stays up", async () => {
    const { output } = await server.start();
    for (const [access, message] of [
      [{ token: "another token altogether" }, /host0:50052: it did not accept the token/],
      [{ ca: undefined }, /self.signed certificate\. Give .* as ca/],
      [{ address: host.address }, /Use a name or address that its certificate has/],
    ])
      expect((await execute("true", {}, access).outcome()).error.message).toMatch(message);
    expect([output.stderr, workFolder()]).toEqual(["", ["in"]]);
    expect((await execute("true").outcome()).result.exitCode).toBe(0);
  });

  test("refuses an upload that is too large, or has too many files", async () => {
    await server.start("--max-upload-size", "1kB", "--max-files", "10");
    driver.write("work/large/file", "x".repeat(1001));
    for (let index = 0; index < 11; index++) driver.write(`work/many/${index}`, "");
    const refusal = async (inputDir) => (await execute("true", { inputDir }).outcome()).error.message;
    expect(await refusal("large")).toMatch(
      /1001 bytes are more than the limit of 1000\. .*--max-upload-size/,
    );
    expect(await refusal("many")).toMatch(
      /11 files and folders are more than the limit of 10\. .*--max-files/,
    );
    expect([server.jobLeftovers(), workFolder()]).toEqual([[], ["in", "large", "many"]]);
  });

  test("stops a command at the limit on run time, and brings back what it had written", async () => {
    await server.start("--max-run-time", "3");
    expect((await execute(SLEEP).outcome()).error).toMatchObject({
      reason: "timeout",
      message: expect.stringMatching(/longer than the limit of 3 s\. The server's --max-run-time/),
    });
    expect([read("out/early"), read("out/remote.log")]).toEqual(["early\n", "waiting\nstopped\n"]);
  });

  test("refuses a job beyond its limit; a cancel ends the one that runs, and frees its place", async () => {
    await server.start("--max-jobs", "1");
    const first = execute(SLEEP, { logFile: "first.log" });
    await first.saw("waiting");
    expect((await execute("true").outcome()).error.message).toMatch(
      /as many jobs as its limit of 1\. .*--max-jobs/,
    );
    first.cancel();
    expect((await first.outcome()).error.reason).toBe("aborted");
    expect([server.jobLeftovers(), workFolder()]).toEqual([[], ["first.log", "in"]]);
    expect(read("first.log")).toBe("waiting\nstopped\n");
    expect((await execute("true").outcome()).result.exitCode).toBe(0);
  });

  test("ends the job of a client that is killed", async () => {
    const running = await server.start("--client-timeout", "6");
    await execute(SLEEP).saw("waiting");
    process.kill(driver.processes().find(({ command }) => command.includes(CLIENT)).pid, "SIGKILL");
    await running.saw("ended: nothing came from it for 6 s");
    expect(server.jobLeftovers()).toEqual([]);
  });

  test("a server that is killed takes its job with it, and the client keeps the log", async () => {
    await server.start();
    const client = execute(SLEEP, { logFile: "kept.log" });
    await client.saw("waiting");
    server.kill("SIGKILL");
    expect((await client.outcome()).error).toMatchObject({
      reason: "host-lost",
      message: "The job lost the host host0:50052: it no longer listens.",
    });
    expect([workFolder(), read("kept.log")]).toEqual([["in", "kept.log"], "waiting\n"]);
    await until(() => expect(server.jobLeftovers()).toEqual([]));
  });

  test("a server that is killed during the download leaves no output folder", async () => {
    await server.start();
    const client = execute("truncate --size 4G $OUTPUT_WORKSPACE/large");
    await client.saw("download began");
    server.kill("SIGKILL");
    expect((await client.outcome()).error).toMatchObject({ reason: "host-lost", exitCode: 0 });
    expect(workFolder()).toEqual(["in"]);
  });

  test("a cable that is pulled during the download leaves nothing on either side, and the server stays up", async () => {
    const running = await server.start("--client-timeout", "10");
    const client = execute("truncate --size 4G $OUTPUT_WORKSPACE/large", {}, { serverTimeoutMs: 10_000 });
    await client.saw("download began");
    host.plug("down");
    const [{ error }] = await Promise.all([client.outcome(), running.saw("ended")]).finally(() =>
      host.plug("up"),
    );
    expect(error.message).toMatch(/output did not come back: nothing came from it for 10 s/);
    expect([server.jobLeftovers(), workFolder()]).toEqual([[], ["in"]]);
    expect((await execute("true").outcome()).result.exitCode).toBe(0);
  });

  test("drains on SIGTERM: it refuses new jobs, finishes the one that runs, and exits", async () => {
    const running = await server.start();
    const client = execute(UNTIL_GO);
    await client.saw("waiting");
    server.kill("SIGTERM");
    await running.saw("draining");
    expect((await execute("true").outcome()).error.message).toMatch(
      /did not take the job: it is shutting down/,
    );
    host.write("go", "");
    expect((await client.outcome()).result).toMatchObject({ exitCode: 0, files: ["late"] });
    expect((await running.done).code).toBe(0);
  });

  test("ends its jobs on SIGINT, and tells their clients why", async () => {
    const running = await server.start();
    const client = execute(SLEEP);
    await client.saw("waiting");
    server.kill("SIGINT");
    expect((await client.outcome()).error.message).toMatch(/its server was stopped/);
    expect((await running.done).code).toBe(0);
  });
});
