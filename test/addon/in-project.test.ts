import { lstatSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { copyPackage, libtorchFiles, newFolder, runNode, writeFiles } from "./helpers/sandbox.js";

const root = copyPackage();
const copy = (libtorch: string) =>
  runNode(
    root,
    `import { inspectLibtorch } from "#lib/addon/libtorch.js";
     import { copyIntoProject } from "#lib/addon/setup/in-project.js";
     console.log((await copyIntoProject(inspectLibtorch(process.env.LIBTORCH))).root);`,
    { LIBTORCH: libtorch },
  );

test("the copy of a Python's torch has the libraries that it loads, no link, and nothing else of Python's", async () => {
  const needed = {
    ...libtorchFiles("2.14.1", "cuda", "torch/"),
    "torch.libs/libblas.so": "",
    "nvidia/cu13/lib/libcudart.so.13": "",
    "nvidia/cu13/include/cuda.h": "",
  };
  const others = [
    "torch/__init__.py",
    "torch/lib/libtorch_python.so",
    "nvidia/__init__.py",
    "numpy/lib/a.so",
  ];
  const packages = writeFiles(newFolder(), {
    ...needed,
    ...Object.fromEntries(others.map((name) => [name, ""])),
  });
  symlinkSync(join(packages, "numpy/lib/a.so"), join(packages, "torch/lib/linked.so"));

  const target = join(root, "build/libtorch/2.14.1-cuda");
  expect((await copy(join(packages, "torch"))).output).toBe(join(target, "torch"));
  const files = readdirSync(target, { recursive: true }).filter((name) =>
    lstatSync(join(target, name)).isFile(),
  );
  expect(new Set(files)).toEqual(new Set([...Object.keys(needed), "torch/lib/linked.so"]));
});

test("conda's libtorch, which needs its whole environment, is refused", async () => {
  const conda = writeFiles(newFolder(), { ...libtorchFiles("2.13.0"), "lib/libstdc++.so.6": "" });
  expect((await copy(conda)).output).toMatch(/cannot be copied into the project\. Unset LIBTORCH/);
});
