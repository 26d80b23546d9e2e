import { once } from "node:events";
import { expect } from "vitest";
import { RemoteExecutor } from "torch-distributor/remote";
import { cli } from "../../helpers/sandbox.js";

export const token = "a token that is long enough";

export function serverIn(sandbox) {
  const serve = (...flags) =>
    sandbox.nodeWithoutPrivileges([
      cli,
      "serve",
      "--port",
      "0",
      "--token-file",
      sandbox.path("token"),
      ...flags,
    ]);

  /** Runs `use` with a server on loopback, which must then drain and exit cleanly. */
  async function withServer(use, ...flags) {
    sandbox.write("token", `${token}\n`);
    const server = serve(...flags);
    const [line] = await once(server.child.stdout, "data");
    const [address] = /\S+:\d+/.exec(line);
    const executeAt = (at, options) =>
      new RemoteExecutor({ address: at, token }).execute({
        outputDir: sandbox.path("out"),
        stdio: "silent",
        ...options,
      });
    try {
      const execute = (options) => executeAt(address, options);
      await use({ address, port: Number(address.split(":")[1]), execute, executeAt, server });
    } finally {
      server.child.kill("SIGTERM");
      expect((await server.done).code).toBe(0);
    }
  }

  return { serve, withServer };
}
