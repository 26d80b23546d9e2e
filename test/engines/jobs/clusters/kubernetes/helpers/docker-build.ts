/**
 * A stand-in for `docker build`, as no Docker engine runs in the tests. It follows docker/Dockerfile with the tests' own
 * image in place of each base. A stage's WORKDIR is a folder of this machine, and each RUN is a pod that mounts it.
 */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { cachePath } from "#lib/addon/setup/cache.js";
import { readManifest } from "#lib/support/system/package.js";
import { packageRoot } from "../../../../../helpers/sandbox.js";
import { IMAGE, IMAGE_PATH, mountsOf, SYSTEM_PATHS } from "./image.js";

const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, encoding: "utf8" }).trim();

/** Makes `folder` a project that has installed our tarball. Packing a copy spares the checkout the scripts that rebuild it. */
export function makeProject(folder) {
  const copy = `${folder}-package`;
  for (const each of [copy, folder]) fs.mkdirSync(each);
  const { files, scripts, ...manifest } = readManifest();
  for (const name of new Set(files.map((pattern) => pattern.split("/")[0])))
    if (fs.existsSync(join(packageRoot, name))) run(packageRoot, "cp", "-r", name, copy);
  const packed = { ...manifest, files, scripts: { postinstall: scripts.postinstall } };
  fs.writeFileSync(join(copy, "package.json"), JSON.stringify(packed));
  const tarball = run(copy, "npm", "pack", "--silent", "--pack-destination", folder);
  fs.writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  run(folder, "npm", "install", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", tarball);
}

/** Pods have no network, so npm and set-up take from this machine's caches what they would download. */
async function runInPod(kubectl, command, { workdir, folder }) {
  const npmCache = run(packageRoot, "npm", "config", "get", "cache");
  const writable = { [workdir]: folder, [npmCache]: npmCache, [cachePath()]: cachePath() };
  const { pod, container } = mountsOf(SYSTEM_PATHS, writable);
  const settings = { cache: npmCache, offline: "true", audit: "false", logs_max: "0" };
  const env = Object.entries(settings).map(([name, value]) => ({ name: `npm_config_${name}`, value }));
  const step = { ...container, name: "step", image: IMAGE, workingDir: workdir, env };
  const overrides = {
    spec: { ...pod, containers: [{ ...step, command: ["sh", "-c", `(${command}) 2>&1`] }] },
  };
  const flags = [`--image=${IMAGE}`, `--overrides=${JSON.stringify(overrides)}`, "--restart=Never"];
  await kubectl(["run", "step", ...flags, "--attach"])
    .catch(async () => Promise.reject(new Error(`RUN ${command}\n${await kubectl(["logs", "step"])}`)))
    .finally(() => kubectl(["delete", "pod", "step"]));
}

/** Gives the pod options under which the tests' image is like the built one: it sees no cache and no checkout. */
export async function followDockerfile(kubectl, project) {
  const text = fs.readFileSync(join(project, "node_modules/torch-distributor/docker/Dockerfile"), "utf8");
  const args = {};
  const stages = [];
  for (const [, instruction, raw] of text.matchAll(/^([A-Z]+) (.*)/gm)) {
    const stage = stages.at(-1);
    const rest = raw.replaceAll(/\$\{(\w+)}/g, (_, name) => stage?.env[name] ?? args[name]);
    const words = rest.split(" ");
    const [name, value] = rest.split("=");
    const steps = {
      ARG: () => (args[name] = value),
      ENV: () => (stage.env[name] = value),
      USER: () => (stage.user = Number(rest)),
      FROM: () =>
        stages.push({
          name: words[2],
          folder: `${project}-stage-${stages.length}`,
          env: { PATH: IMAGE_PATH },
        }),
      WORKDIR: () => fs.mkdirSync(Object.assign(stage, { workdir: rest }).folder),
      COPY() {
        const source = stages.find((each) => words[0] === `--from=${each.name}`);
        if (!source) return run(project, "sh", "-c", `cp ${words.slice(0, -1).join(" ")} "$0"`, stage.folder);
        if (`${words[1]} ${words[2]}` !== `${source.workdir} ${stage.workdir}`)
          throw new Error(`The stand-in copies only a whole WORKDIR: ${rest}`);
        fs.renameSync(source.folder, stage.folder);
      },
      // The machine has the compiler and CMake already.
      RUN: () => words[0] === "apt-get" || runInPod(kubectl, rest, stage),
      CMD: () => {},
    };
    await steps[instruction]();
  }
  const { workdir, folder, env, user } = stages.at(-1);
  const { pod, container } = mountsOf(SYSTEM_PATHS, { [workdir]: folder });
  const variables = Object.entries(env).map(([name, value]) => ({ name, value }));
  return {
    pod,
    container: { ...container, workingDir: workdir, env: variables, securityContext: { runAsUser: user } },
  };
}
