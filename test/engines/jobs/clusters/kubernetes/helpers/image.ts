import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { cachePath } from "#lib/addon/setup/cache.js";
import { packageRoot } from "../../../../../helpers/sandbox.js";
import { python } from "../../../../helpers/python.js";

export const IMAGE = "localhost/trainer:test";

const FILES = {
  "etc/passwd": "root:*:0:0::/root:/bin/sh\nsshd:*:100:100::/run/sshd:/bin/false\n",
  "etc/group": "root:x:0:\n",
  // What the MPI operator asks of an image.
  "etc/ssh/ssh_config": "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n",
  "etc/ssh/sshd_config": "StrictModes no\nHostKey /root/.ssh/id_rsa\n",
};

const LINKS = {
  ...Object.fromEntries(["bin", "sbin", "lib", "lib64"].map((name) => [name, `usr/${name}`])),
  "app/node_modules/torch-distributor": packageRoot,
};

const prefixOf = (program) => dirname(dirname(fs.realpathSync(program)));

/** The image is next to empty. With these options its pods have this machine's programs, read-only. */
export function machineMounts() {
  const folders = ["/usr", "/etc/alternatives", "/etc/ld.so.cache", "/etc/openmpi", packageRoot, cachePath()];
  const paths = [...folders, prefixOf(process.execPath), prefixOf(python), dirname(dirname(python))];
  const mounts = [...new Set(paths.filter(fs.existsSync))].map((path, index) => ({
    path,
    name: `m${index}`,
  }));
  return {
    pod: { volumes: mounts.map(({ name, path }) => ({ name, hostPath: { path } })) },
    container: { volumeMounts: mounts.map(({ name, path }) => ({ name, mountPath: path, readOnly: true })) },
  };
}

/** Writes the image as `docker save` would, and returns the archive's path. It is also the pods' sandbox. */
export function buildImage(folder) {
  const path = (...names) => {
    fs.mkdirSync(dirname(join(folder, ...names)), { recursive: true });
    return join(folder, ...names);
  };
  for (const [name, text] of Object.entries(FILES)) fs.writeFileSync(path("root", name), text);
  for (const [name, target] of Object.entries(LINKS)) fs.symlinkSync(target, path("root", name));
  for (const name of ["tmp", "run/sshd"]) fs.mkdirSync(path("root", name));
  fs.copyFileSync(findProgram("catatonit"), path("root/pause"));
  execFileSync("tar", ["-cf", path("layer.tar"), "-C", path("root"), "."]);

  const digest = createHash("sha256")
    .update(fs.readFileSync(path("layer.tar")))
    .digest("hex");
  const config = {
    architecture: "amd64",
    os: "linux",
    rootfs: { type: "layers", diff_ids: [`sha256:${digest}`] },
    config: {
      Cmd: ["/pause", "-P"],
      WorkingDir: "/app",
      Env: [`PATH=${dirname(process.execPath)}:/usr/bin`, `TORCH_DISTRIBUTOR_CACHE=${cachePath()}`],
    },
  };
  const manifest = [{ Config: "config.json", RepoTags: [IMAGE], Layers: ["layer.tar"] }];
  fs.writeFileSync(path("config.json"), JSON.stringify(config));
  fs.writeFileSync(path("manifest.json"), JSON.stringify(manifest));
  execFileSync("tar", ["-cf", path("image.tar"), "-C", folder, "manifest.json", "config.json", "layer.tar"]);
  return path("image.tar");
}
