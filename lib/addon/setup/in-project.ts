// `setup --in-project`: a copy of libtorch beside the addon, so that a copy of node_modules needs nothing outside it.
import { constants, existsSync, readdirSync, realpathSync } from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isInProject, projectLibtorchFolder } from "../layout.js";
import { buildName, inspectLibtorch, type Libtorch, libstdcxxOf } from "../libtorch.js";
import { exclusively } from "./lock.js";
import { announce } from "./progress.js";
import { unneededFile } from "./unpack.js";
import { makeWholeFolder } from "./whole-folder.js";

export async function copyIntoProject(libtorch: Libtorch): Promise<Libtorch> {
  if (isInProject(libtorch)) return libtorch;
  if (libstdcxxOf(libtorch)) {
    throw new Error(
      `The libtorch in ${libtorch.root} needs the other libraries of its environment, as conda's does, so it ` +
        "cannot be copied into the project. Unset LIBTORCH to use the official build.",
    );
  }
  const target = join(projectLibtorchFolder, buildName(libtorch));
  await exclusively(target, () =>
    makeWholeFolder(target, async (tree) => {
      announce(`Copying libtorch ${buildName(libtorch)} from ${libtorch.root} into ${dirname(target)}`);
      for (const [name, source] of Object.entries(foldersOf(libtorch))) {
        await cp(source, join(tree, name), {
          recursive: true,
          dereference: true,
          mode: constants.COPYFILE_FICLONE,
          filter: (path) => !unneededFile.test(path),
        });
      }
    }),
  );
  return inspectLibtorch(join(target, "torch"));
}

/** Each folder that this libtorch needs, by its path in site-packages, whose layout the libraries' rpaths rely on. */
function foldersOf({ root, variant }: Libtorch): Record<string, string> {
  const beside = (name: string) => join(realpathSync(root), "..", name);
  const nvidia = variant === "cuda" && existsSync(beside("nvidia")) ? readdirSync(beside("nvidia")) : [];
  const others = [
    "torch.libs",
    ...nvidia.flatMap((name) => [`nvidia/${name}/lib`, `nvidia/${name}/include`]),
  ];
  return {
    "torch/lib": join(root, "lib"),
    "torch/include": join(root, "include"),
    ...Object.fromEntries(
      others.filter((name) => existsSync(beside(name))).map((name) => [name, beside(name)]),
    ),
  };
}
