import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { afterEach, beforeAll, expect } from "vitest";
import { createToken } from "#lib/jobs/link/index.js";
import { cli, until } from "../../../helpers/sandbox.js";
import { canMakeHosts } from "../../helpers/network.js";

export const canServe = canMakeHosts && findProgram("openssl") !== undefined;

/**
 * For `torch-distributor serve` on the network's first host, with a certificate for its name. The driver's host has
 * that certificate and the token. A test's server is stopped after it, and must leave nothing behind.
 */
export function useServer(network) {
  const { driver } = network;
  const [host] = network.hosts;
  const token = createToken();
  const onDisk = (name) => join(network.disk, name);
  let running;

  beforeAll(() => {
    const request = "req -x509 -newkey ed25519 -nodes -subj /CN=host0 -addext subjectAltName=DNS:host0";
    const files = ["-keyout", host.path("key.pem"), "-out", host.path("cert.pem")];
    execFileSync("openssl", [...request.split(" "), ...files], { stdio: "pipe" });
    fs.cpSync(host.path("cert.pem"), driver.path("cert.pem"));
    for (const each of [host, driver]) each.write("token", `${token}\n`);
  });

  const isServer = ({ command }) => command.startsWith(`${process.execPath} ${cli} serve`);
  const server = {
    access: () => ({ address: "host0", token, ca: onDisk("cert.pem") }),
    kill: (signal) => process.kill(host.processes().find(isServer).pid, signal),
    /** What is on its host besides itself and the shell that keeps the host alive. */
    jobLeftovers: () => [
      ...host
        .processes()
        .flatMap((each) =>
          isServer(each) || each.command.startsWith("bash -c hostname") ? [] : each.command,
        ),
      ...fs.readdirSync(host.path("tmp")).filter((name) => name.startsWith("torch-distributor-")),
    ],
    async start(...flags) {
      const standard = "serve --host 0.0.0.0 --token-file token --tls-cert cert.pem --tls-key key.pem";
      running = host.spawn([process.execPath, cli, ...standard.split(" "), ...flags]);
      await running.saw("Listening on 0.0.0.0:50052 with TLS");
      return running;
    },
  };

  afterEach(async () => {
    if (host.processes().some(isServer)) server.kill("SIGINT");
    await running?.done;
    await until(() => expect(server.jobLeftovers()).toEqual([]));
  });
  return server;
}
