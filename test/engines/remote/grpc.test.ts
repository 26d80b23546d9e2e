import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { useSandbox } from "../../helpers/sandbox.js";
import { serverIn } from "../../remote/helpers/server.js";
import { requires } from "../helpers/python.js";

const python = process.env.TORCH_DISTRIBUTOR_TEST_GRPCIO_PYTHON ?? "";
const CERTIFICATE =
  "req -x509 -newkey rsa:2048 -nodes -subj /CN=box -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";

requires(fs.existsSync(python), "grpcio")("the Python client of docs/grpc.md", () => {
  const sandbox = useSandbox();
  const { withServer } = serverIn(sandbox);

  test("runs a command on serve over TLS, and gets its log, files and exit code", () => {
    const options = { cwd: sandbox.folder, encoding: "utf8", stdio: "pipe" };
    const protoc = [
      "-m",
      "grpc_tools.protoc",
      "-I",
      resolve("proto"),
      "--python_out=.",
      "--grpc_python_out=.",
    ];
    execFileSync(python, [...protoc, "torch_distributor.proto"], options);
    execFileSync("openssl", CERTIFICATE.split(" "), options);
    sandbox.write("client.py", /```python\n(.*?)```/s.exec(fs.readFileSync("docs/grpc.md", "utf8"))[1]);
    const weights = randomBytes(10e6);
    sandbox.write("in/model/wéights", weights);
    sandbox.write(
      "in/run.sh",
      '#!/bin/sh\ncp -r model "$OUTPUT_WORKSPACE"; echo "$1"; echo it broke >&2; exit 42',
    );

    return withServer(
      async ({ address }) => {
        const env = { ...process.env, no_grpc_proxy: "127.0.0.1" };
        const client = () =>
          spawnSync(python, ["client.py", address, "in", "out", "./run.sh", "$HOME; é"], { ...options, env });
        expect(client()).toMatchObject({ status: 42, stdout: "$HOME; é\n", stderr: "it broke\n" });
        expect(fs.readFileSync(sandbox.path("out/model/wéights")).equals(weights)).toBe(true);

        sandbox.write("token", "another token altogether");
        expect(client()).toMatchObject({
          status: 1,
          stdout: "",
          stderr: expect.stringMatching(/UNAUTHENTICATED/),
        });
      },
      "--tls-cert=cert.pem",
      "--tls-key=key.pem",
    );
  });
});
