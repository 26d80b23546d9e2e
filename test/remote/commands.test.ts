import * as fs from "node:fs";
import { credentials, loadPackageDefinition, Metadata, status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { expect, onTestFinished, test } from "vitest";
import { until, useSandbox } from "../helpers/sandbox.js";
import { proxyTo } from "../jobs/link/helpers/links.js";
import { serverIn, token } from "./helpers/server.js";

const sandbox = useSandbox();
const { withServer } = serverIn(sandbox);
const { Commands } = loadPackageDefinition(loadSync("proto/torch_distributor.proto", { longs: Number }))
  .torch_distributor.v1;

const shell = (script) => ({ command: { argv: ["sh", "-c", script] } });
const file = (path, text) => [
  { input: { file: { path, size: text.length } } },
  { input: { data: Buffer.from(text) } },
];
const SLEEP = shell(
  "trap 'echo stopped; exit' TERM; echo early > $OUTPUT_WORKSPACE/early; sleep 1000 & echo waiting; wait",
);
const workspaces = () => fs.readdirSync(sandbox.path("tmp"));

/** A client that knows nothing but the .proto. */
function run(address, requests, authorization = `Bearer ${token}`) {
  const client = new Commands(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  onTestFinished(() => client.close());
  const metadata = new Metadata();
  if (authorization) metadata.set("authorization", authorization);
  const call = client.Run(metadata).on("error", () => {});
  for (const request of requests) call.write(request);
  const events = [];
  call.end().on("data", (event) => events.push(event));
  const sawEnd = new Promise((resolve) => call.on("end", resolve));
  const ended = new Promise((resolve) => call.on("status", resolve)).then(async ({ code, details }) => {
    if (code === status.OK) await sawEnd;
    return [status[code], details];
  });
  return { call, events, ended, started: () => until(() => expect(events).not.toEqual([])) };
}

test("runs a command on its input, and refuses bad requests with the reason", () =>
  withServer(async ({ address }) => {
    const script =
      'cat a/b; echo "$COLOUR" >&2; cp a/b "$OUTPUT_WORKSPACE"; mkfifo "$OUTPUT_WORKSPACE/pipe"; exit 3';
    const command = { ...shell(script).command, env: { COLOUR: "red" } };
    const { events, ended } = run(address, [...file("a/b", "hello\n"), { command }]);
    expect(await ended).toEqual(["OK", "OK"]);
    expect(events.slice(0, 2)).toEqual(
      expect.arrayContaining([
        { log: { stream: "stdout", line: "hello" } },
        { log: { stream: "stderr", line: "red" } },
      ]),
    );
    expect(events.slice(2)).toEqual([
      { exit: { code: 3 } },
      { output: { totals: { entries: 1, bytes: 6 } } },
      { output: { file: { path: "b", size: 6, executable: false, ownerOnly: false } } },
      { output: { data: Buffer.from("hello\n") } },
      { output: { skipped: "pipe: it is neither a file nor a folder" } },
    ]);

    const touch = shell(`touch ${sandbox.path("ran")}`);
    for (const authorization of ["", token, "Bearer wrong"]) {
      const refusal = await run(address, [touch], authorization).ended;
      expect(refusal).toEqual(["UNAUTHENTICATED", expect.stringMatching(/authorization: Bearer/)]);
    }
    for (const [requests, message] of [
      [[], /without a command/],
      [[{ command: {} }], /argv is empty/],
      [[...file("../../escaped", "x"), touch], /does not stay inside/],
      [[file("short", "xx")[0], touch], /short is not of the size/],
      [[...file("large", "x".repeat(1001)), touch], /more than the limit of 1000.*--max-upload-size/],
    ])
      expect(await run(address, requests).ended).toEqual([
        "FAILED_PRECONDITION",
        expect.stringMatching(message),
      ]);
    expect([sandbox.has("ran"), workspaces()]).toEqual([false, []]);
  }, "--max-upload-size=1kB"));

test("a call counts as a job, which ends when its client cancels or falls silent, or the server is stopped", () =>
  withServer(
    async ({ address, port, execute, server }) => {
      let log = "";
      server.child.stderr.on("data", (text) => (log += text));
      const ended = (number) => until(() => expect(log).toMatch(new RegExp(`job ${number} .* ended`)));
      const first = run(address, [SLEEP]);
      await first.started();
      expect(await run(address, [SLEEP]).ended).toEqual(["UNAVAILABLE", expect.stringMatching(/--max-jobs/)]);
      await expect(execute({ command: ["true"] })).rejects.toThrow(/--max-jobs/);
      first.call.cancel();
      await ended(1);
      expect(workspaces()).toEqual([]);

      const proxy = await proxyTo(port);
      await run(`127.0.0.1:${proxy.port}`, [SLEEP]).started();
      proxy.swallows = true;
      await ended(2);
      expect(workspaces()).toEqual([]);

      const last = run(address, [SLEEP]);
      await last.started();
      server.child.kill("SIGINT");
      expect(await last.ended).toEqual(["UNAVAILABLE", "its server was stopped"]);
      await server.done;
    },
    "--max-jobs=1",
    "--client-timeout=2",
  ));

test("a command that reaches the limit on run time still gives its log and its output", () =>
  withServer(async ({ address }) => {
    const { events, ended } = run(address, [SLEEP]);
    expect(await ended).toEqual(["OK", "OK"]);
    expect(events.slice(1, 3)).toEqual([
      { log: { stream: "stdout", line: "stopped" } },
      { exit: { code: 124, timedOut: true } },
    ]);
    expect(String(events.at(-1).output.data)).toBe("early\n");
  }, "--max-run-time=1"));
