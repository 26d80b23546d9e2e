import { once } from "node:events";
import * as fs from "node:fs";
import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { RemoteExecutor } from "torch-distributor/remote";
import { Draft } from "#lib/remote/draft.js";
import { readToken } from "#lib/jobs/hosts/credentials.js";
import { RemoteHost } from "#lib/jobs/hosts/driver/remote-host.js";
import { contentEntry } from "#lib/jobs/link/transfer/index.js";
import { failureOf, freePort, quiet, until, useSandbox } from "../helpers/sandbox.js";
import { dial, proxyTo } from "../jobs/link/helpers/links.js";
import { serverIn, token } from "./helpers/server.js";

const sandbox = useSandbox();
const shell = (script) => ["sh", "-c", script];
const { serve, withServer } = serverIn(sandbox);

describe("a server on loopback", () => {
  test("keeps links inside the folders, arguments as they are, and the command's own remote.log", () =>
    withServer(async ({ address, execute }) => {
      expect(address).toMatch(/^127\.0\.0\.1:/);
      const script = `printf '%s\\n' "$1" "$COLOUR"; cd "$OUTPUT_WORKSPACE"; cat "$INPUT_WORKSPACE/link" > remote.log
        ln -s /etc/passwd outside; ln -s remote.log inside; mkfifo pipe; kill -USR1 $$`;
      sandbox.write("in/run.sh", `#!/bin/sh\n${script}`);
      fs.symlinkSync(sandbox.write("elsewhere", "linked"), sandbox.path("in/link"));
      const options = {
        inputDir: sandbox.path("in"),
        command: ["./run.sh", "$HOME; *"],
        env: { COLOUR: "red" },
      };
      await expect(execute(options)).rejects.toThrow(
        /in\/link cannot be sent: .* leaves the folder.*followLinks/,
      );

      expect(await execute({ ...options, followLinks: true })).toEqual({
        exitCode: 138,
        signal: "SIGUSR1",
        files: ["inside", "remote.log"],
        skipped: ["outside: it is a link that leaves the folder", "pipe: it is neither a file nor a folder"],
        logFile: sandbox.path("out/remote-1.log"),
      });
      expect([sandbox.read("out/inside"), sandbox.read("out/remote-1.log")]).toEqual([
        "linked",
        "$HOME; *\nred\n",
      ]);
    }));

  test("brings back the rest of an output that cannot all be read, and removes a read-only workspace", () =>
    withServer(async ({ execute }) => {
      const command = shell(`mkdir -p cache/package; chmod -R a-w cache; cd "$OUTPUT_WORKSPACE"
        mkdir closed unlisted; touch model lock closed/file unlisted/file; chmod 200 lock; chmod 0 closed; chmod 400 unlisted`);
      expect(await execute({ command })).toMatchObject({
        exitCode: 0,
        files: ["model"],
        skipped: ["closed", "lock", "unlisted/file"].map((path) => `${path}: it cannot be read (EACCES)`),
      });
      expect(fs.readdirSync(sandbox.path("tmp"))).toEqual([]);
    }));

  test("stays up through bad requests, and writes nothing for a path that leaves the workspace", () =>
    withServer(async ({ address, port, execute }) => {
      await once(connect(port, "127.0.0.1").end("GET / HTTP/1.1\r\n\r\n").resume(), "close");
      const ca = "-----BEGIN CERTIFICATE-----";
      const secured = new RemoteExecutor({ address, token, ca });
      await expect(secured.execute({ command: ["true"], outputDir: sandbox.path("out") })).rejects.toThrow(
        /started with --tls-cert/,
      );
      const host = await RemoteHost.connect(await dial(port, { token }));
      for (const path of ["../escaped", sandbox.path("tmp/escaped")])
        await expect(host.put([contentEntry(path, [Buffer.from("x")])])).rejects.toThrow(
          /does not stay inside/,
        );
      await expect(host.put([], { into: "../escaped" })).rejects.toThrow(/does not stay inside/);
      await expect(host.get("../../token", sandbox.path("got"))).rejects.toThrow(/does not stay inside/);
      await host.agent.send({ type: "configure" });
      await host.link.ended;
      await host.link.close();

      expect((await execute({ command: ["no-such-program"] })).exitCode).toBe(127);
      expect(sandbox.read("out/remote.log")).toMatch(/"no-such-program" was not found/);
    }));

  test("a download goes on over a new connection, and one that is cancelled or too large leaves no folder", () =>
    withServer(async ({ port, execute, executeAt }) => {
      const command = shell(`head -c 12000000 /dev/zero > "$OUTPUT_WORKSPACE/big"; exit 3`);
      const outputDir = sandbox.path("results/run/out");
      const cancel = new AbortController();
      const onProgress = () => cancel.abort();
      const cancelled = await failureOf(execute({ command, outputDir, signal: cancel.signal, onProgress }));
      expect(cancelled).toMatchObject({ reason: "aborted", exitCode: 3 });
      await expect(execute({ command, outputDir, maxOutputBytes: 1000 })).rejects.toThrow(
        /code 3, but .* 12000000 bytes are more than the limit of 1000. Raise maxOutputBytes/,
      );
      expect(sandbox.has("results")).toBe(false);

      const proxy = await proxyTo(port);
      await executeAt(`127.0.0.1:${proxy.port}`, {
        command,
        onProgress: () => proxy.connections === 1 && proxy.cut(),
      });
      expect([proxy.connections, fs.statSync(sandbox.path("out/big")).size]).toEqual([2, 12e6]);
    }));

  test("an upload that is cancelled leaves no workspace", () =>
    withServer(async ({ execute }) => {
      for (let index = 0; index < 200; index++) sandbox.write(`in/${index}/file`, "x".repeat(1e5));
      const cancel = new AbortController();
      const onProgress = ({ bytes }) => bytes > 6e6 && cancel.abort();
      const options = { inputDir: sandbox.path("in"), command: ["true"], signal: cancel.signal, onProgress };
      expect((await failureOf(execute(options))).reason).toBe("aborted");
      expect(fs.readdirSync(sandbox.path("tmp"))).toEqual([]);
    }));

  test("is a cluster of one node", () =>
    withServer(async ({ address }) => {
      const cluster = { kind: "remote", address, tokenFile: sandbox.path("token") };
      expect(await quiet({ cluster }).runAll(() => process.env.LOCAL_RANK)).toEqual(["0", "1"]);
      await expect(quiet({ cluster, processesPerNode: 1 }).run(() => {})).rejects.toThrow(/is one node/);
      await until(() => expect(fs.readdirSync(sandbox.path("tmp"))).toEqual([]));
    }));
});

test.each([
  ["", [], 1, /must hold the token on one line/],
  ["short", [], 1, /needs 16 characters or more/],
  [token, ["--host", "0.0.0.0"], 1, /Listening on 0.0.0.0 needs TLS/],
  [token, ["--tls-cert", "token", "--tls-key", "token"], 1, /must be a certificate and its key/],
  [token, ["--max-upload-size", "lots"], 2, /Expected a size/],
])("serve refuses to start with the token %j and the flags %j", async (text, flags, code, message) => {
  sandbox.write("token", text);
  expect(await serve(...flags).done).toMatchObject({ code, stderr: expect.stringMatching(message) });
});

test("a token file reads the same however it was saved", () => {
  for (const bytes of [`\uFEFF${token}\r\n\r\n`, Buffer.from(`\uFEFF${token}\r\n`, "utf16le")])
    expect(readToken(sandbox.write("token", bytes))).toBe(token);
  expect(readToken(sandbox.write("token", Buffer.from("raw \x80 bytes", "latin1")))).toBe("raw \uFFFD bytes");
});

test("bad options are refused before anything is sent, and never show the token", async () => {
  const address = `127.0.0.1:${await freePort()}`;
  expect(() => new RemoteExecutor({ address })).toThrow(/one of token and tokenFile/);
  expect(() => new RemoteExecutor({ address: "http://box", token })).toThrow(/a host or host:port/);
  expect(() => new RemoteExecutor({ address, token: [token] })).toThrow(
    /to be a string that is not empty\.$/,
  );
  const outputDir = sandbox.path("out");
  const execute = (options) =>
    new RemoteExecutor({ address, token }).execute({ command: ["true"], outputDir, ...options });
  await expect(execute({ command: "ls -l" })).rejects.toThrow(/a program and its arguments/);
  await expect(execute({ inputDir: sandbox.path("absent") })).rejects.toThrow(/a folder that exists/);
  await expect(execute({ outputDir: sandbox.folder })).rejects.toThrow(/is no empty folder/);
  await expect(execute({ logFile: `${outputDir}/log` })).rejects.toThrow(/outside outputDir/);
  await expect(execute()).rejects.toThrow(/Cannot connect to the server 127.0.0.1:\d+: .*ECONNREFUSED/);
  expect(sandbox.has("out")).toBe(false);
});

test("a draft fills an empty folder in place, and is kept if someone else got there first", () => {
  fs.mkdirSync(sandbox.path("out"));
  const { ino } = fs.statSync(sandbox.path("out"));
  const drafts = [new Draft(sandbox.path("out")), new Draft(sandbox.path("out"))];
  for (const { path } of drafts) fs.writeFileSync(`${path}/file`, path);
  drafts[0].publish();
  expect(() => drafts[1].publish()).toThrow(`The output is in ${drafts[1].path}`);
  expect([fs.statSync(sandbox.path("out")).ino, sandbox.read("out/file")]).toEqual([ino, drafts[0].path]);
});
