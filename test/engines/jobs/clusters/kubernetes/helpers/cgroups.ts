import * as fs from "node:fs";
import { join } from "node:path";

const ROOT = "/sys/fs/cgroup";
const MEMORY_LIMIT = "6G";

/** The version 1 hierarchies, each with the folder of the cgroup that we are in. */
const hierarchies = (fs.existsSync("/proc/self/cgroup") ? fs.readFileSync("/proc/self/cgroup", "utf8") : "")
  .split("\n")
  .map((line) => line.split(":"))
  .filter(([, controllers]) => controllers && !controllers.startsWith("name="))
  .map(([, controllers, path]) => ({ controllers, folder: join(ROOT, controllers, path) }));

export const hasCgroupsV1 = hierarchies.some(({ controllers }) => controllers === "memory");

/** Makes a cgroup below ours in each hierarchy. Returns the arguments by which node.sh moves into them. */
export function makeCgroups(name) {
  return hierarchies.map(({ controllers, folder }) => {
    const own = join(folder, name);
    fs.mkdirSync(own);
    if (controllers === "memory") fs.writeFileSync(join(own, "memory.limit_in_bytes"), MEMORY_LIMIT);
    if (controllers === "cpuset") {
      for (const file of ["cpuset.cpus", "cpuset.mems"])
        fs.writeFileSync(join(own, file), fs.readFileSync(join(folder, file)));
    }
    return `${controllers}:${own}`;
  });
}

function removeTree(folder) {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true }))
    if (entry.isDirectory()) removeTree(join(folder, entry.name));
  fs.rmdirSync(folder);
}

/** Throws while they still have processes. */
export function removeCgroups(name) {
  for (const { folder } of hierarchies) if (fs.existsSync(join(folder, name))) removeTree(join(folder, name));
}
