import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";
import { expect, test } from "vitest";
import { copyPackage, libtorchFiles, newFolder, runNode, writeFiles } from "../../addon/helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

requires(hasPython, "Python with PyTorch")("set-up for fastPython", () => {
  /** A package that has no library for any PyTorch. Its source is a stand-in, since the real ones take minutes. */
  function unbuiltPackage() {
    const root = writeFiles(copyPackage(), {
      "native/probe.cpp":
        'extern "C" [[gnu::visibility("default")]] const char* torch_distributor_start() { return nullptr; }',
    });
    for (const name of ["python", "dist/protocol"])
      cpSync(join(packageRoot, name), join(root, name), { recursive: true });
    const settings = { PATH: process.env.PATH, TORCH_DISTRIBUTOR_CACHE: newFolder() };
    const run = (code: string, env = {}) => runNode(root, code, { ...settings, ...env });
    const setUp = (program: string, env = {}) =>
      run(`await (await import("#lib/addon/setup/python.js")).setupPython(${JSON.stringify(program)});`, env);
    return { root, run, setUp };
  }

  test("a PyTorch with no library is told the command, which builds one and leaves Node's alone", async () => {
    const { root, run, setUp } = unbuiltPackage();
    const { output } = await run(`
      const { fastPythonVariables } = await import("#lib/addon/python-environment.js");
      const env = { ...process.env, ...fastPythonVariables(process.env) };
      const { spawnSync } = await import("node:child_process");
      const { status, stderr } = spawnSync(${JSON.stringify(python)}, ["-c", "import torch"], { env });
      console.log(status, String(stderr));`);
    expect(output).toMatch(/^1 fastPython has no library for PyTorch 2\./);
    expect(output).toContain(`npx torch-distributor setup --python ${python}`);

    expect(await setUp(python)).toMatchObject({ ok: true, progress: expect.stringContaining("probe.cpp") });
    expect(existsSync(join(root, "build/current"))).toBe(false);
  });

  test("a Python that cannot be used is refused, with the reason", async () => {
    const { setUp } = unbuiltPackage();
    const old = writeFiles(newFolder(), {
      ...libtorchFiles("2.5.1", "cpu", "torch/"),
      "torch/__init__.py": "",
    });
    expect((await setUp(python, { PYTHONPATH: old })).output).toContain(
      "it is 2.5.1. Install PyTorch 2.13 or 2.14",
    );
    expect((await setUp("no-such-python")).output).toContain("Cannot run no-such-python");
    expect((await setUp(python, { TORCH_DEVICE_BACKEND_AUTOLOAD: "0" })).output).toContain(
      "Unset that variable",
    );
  });
});
