import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { beforeAll } from "vitest";
import { canMakeHosts } from "../../../helpers/network.js";
import { hasPython } from "../../../helpers/python.js";

export const hasMpiOverSsh =
  hasPython && canMakeHosts && ["sshd", "ssh", "ompi_info"].every((name) => findProgram(name));

/** Runs sshd on each host, and puts first on their PATH an `ssh` that has the keys for it. */
export function useSshd(network) {
  beforeAll(async () => {
    const path = (name) => join(network.shared, name);
    for (const key of ["host", "user"])
      execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", path(key)]);
    writeFileSync(path("known"), `* ${readFileSync(path("host.pub"), "utf8")}`);
    const flags = `-F /dev/null -i ${path("user")} -o UserKnownHostsFile=${path("known")} -o BatchMode=yes`;
    writeFileSync(path("ssh"), `#!/bin/sh\nexec ${findProgram("ssh")} ${flags} "$@"\n`, { mode: 0o755 });
    network.env.PATH = `${network.shared}:${process.env.PATH}`;

    for (const host of network.hosts) {
      const settings = [
        `ListenAddress ${host.address}`,
        `HostKey ${path("host")}`,
        `AuthorizedKeysFile ${path("user.pub")}`,
        `SetEnv TMPDIR=${network.disk}/tmp PATH=${network.env.PATH}`,
        "StrictModes no",
        "PidFile none",
      ];
      host.run("mkdir", "/run/sshd");
      await host
        .spawn([findProgram("sshd"), "-D", "-e", "-f", host.write("sshd_config", settings.join("\n"))])
        .saw("Server listening");
    }
  });
}
