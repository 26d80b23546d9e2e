import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { cachePath } from "#lib/addon/setup/cache.js";
import { packageRoot } from "../../../../../helpers/sandbox.js";
import { python } from "../../../../helpers/python.js";

export const IMAGE = "localhost/trainer:test";
export const IMAGE_PATH = `${dirname(process.execPath)}:/usr/bin`;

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

/** What a base image with Node would have. */
export const SYSTEM_PATHS = ["/usr", "/etc/alternatives", "/etc/ld.so.cache", prefixOf(process.execPath)];

/** Pod options that mount these paths of the machine. `writable` has more folders, by their paths in the pod. */
export function mountsOf(paths, writable = {}) {
  const mounts = [
    ...[...new Set(paths.filter(fs.existsSync))].map((path) => ({ path, mountPath: path, readOnly: true })),
    ...Object.entries(writable).map(([mountPath, path]) => ({ path, mountPath, readOnly: false })),
  ];
  return {
    pod: { volumes: mounts.map(({ path }, index) => ({ name: `m${index}`, hostPath: { path } })) },
    container: {
      volumeMounts: mounts.map(({ mountPath, readOnly }, index) => ({
        name: `m${index}`,
        mountPath,
        readOnly,
      })),
    },
  };
}

/** The image is next to empty. With these options its pods have this machine's programs, read-only. */
export const machineMounts = () =>
  mountsOf([
    ...SYSTEM_PATHS,
    "/etc/openmpi",
    packageRoot,
    cachePath(),
    prefixOf(python),
    dirname(dirname(python)),
  ]);

/** Writes the image as `docker save` would, and returns the archive's path. It is also the pods' sandbox. */
export function buildImage(folder) {
  const path = (...names) => {
    fs.mkdirSync(dirname(join(folder, ...names)), { recursive: true });
    return join(folder, ...names);
  };
  for (const [name, text] of Object.entries(FILES)) fs.writeFileSync(path("root", name), text);
  for (const [name, target] of Object.entries(LINKS)) fs.symlinkSync(target, path("root", name));
  for (const name of ["tmp", "run/sshd"]) fs.mkdirSync(path("root", name));
  fs.chmodSync(path("root/tmp"), 0o1777);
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
      Env: [`PATH=${IMAGE_PATH}`, `TORCH_DISTRIBUTOR_CACHE=${cachePath()}`],
    },
  };
  const manifest = [{ Config: "config.json", RepoTags: [IMAGE], Layers: ["layer.tar"] }];
  fs.writeFileSync(path("config.json"), JSON.stringify(config));
  fs.writeFileSync(path("manifest.json"), JSON.stringify(manifest));
  execFileSync("tar", ["-cf", path("image.tar"), "-C", folder, "manifest.json", "config.json", "layer.tar"]);
  return path("image.tar");
}
