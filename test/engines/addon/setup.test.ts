import { execFileSync } from "node:child_process";
import { symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { locateAddon } from "#lib/addon/layout.js";
import { expect, test } from "vitest";
import { expectedReport, probePackage, setUp } from "../../addon/helpers/probe.js";
import { copyPackage, libtorchFiles, newFolder, runNode, writeFiles } from "../../addon/helpers/sandbox.js";
import { makeWheel, serveIndex, sha256, startFetch, wheelName } from "../../addon/helpers/wheels.js";
import { hasPython, python, requires } from "../helpers/python.js";

const wheel = await makeWheel();
const pinned = { [wheelName]: sha256(wheel) };
const withPython = { PATH: dirname(python), PIP_CONFIG_FILE: "/dev/null", PIP_NO_INDEX: "1" };

requires(hasPython, "Python with PyTorch")("set-up beside Python", () => {
  async function find(env = {}) {
    const index = `http://${await serveIndex(() => {})}`;
    const code = `console.log((await (await import("#lib/addon/setup/find.js")).findLibtorch()).root);`;
    const settings = { TORCH_DISTRIBUTOR_CACHE: newFolder(), TORCH_DISTRIBUTOR_INDEX_URL: index };
    return (await runNode(copyPackage(), code, { ...withPython, ...settings, ...env })).output;
  }
  const installed = (version: string) => ({
    PYTHONPATH: writeFiles(newFolder(), {
      ...libtorchFiles(version, "cpu", "torch/"),
      "torch/__init__.py": "",
    }),
  });

  test("uses Python's torch, after the cache", async () => {
    expect(await find()).toMatch(/site-packages\/torch$/);
    const cache = writeFiles(newFolder(), libtorchFiles("2.13.0", "cpu", "libtorch/2.13.0-cpu/torch/"));
    expect(await find({ TORCH_DISTRIBUTOR_CACHE: cache })).toContain(cache);
  });

  test("passes over a torch of another version, and one that Node cannot load", async () => {
    expect(await find(installed("2.12.0"))).toContain("Python's torch: it is 2.12.0, not 2.13 or 2.14");
    expect(await find(installed("2.13.0"))).toContain("Python's torch: Node cannot load it");
  });

  test("asks pip first, and the index only when pip has no good wheel", async () => {
    let downloads = 0;
    const index = await serveIndex((_, response) => response.end(wheel, () => downloads++));
    const PIP_FIND_LINKS = newFolder();
    const fetch = () =>
      startFetch(newFolder(), `http://${index}`, pinned, { ...withPython, PIP_FIND_LINKS }).outcome;

    expect([(await fetch()).ok, downloads]).toEqual([true, 1]);
    writeFileSync(join(PIP_FIND_LINKS, wheelName), wheel);
    expect([(await fetch()).ok, downloads]).toEqual([true, 1]);
    writeFileSync(join(PIP_FIND_LINKS, wheelName), await makeWheel({ "torch/lib/extra.so": "" }));
    expect([(await fetch()).ok, downloads]).toEqual([true, 2]);
  });

  test("binding.gyp builds the same addon as CMakeLists.txt", async () => {
    const root = probePackage();
    expect(await setUp(root)).toMatchObject({ ok: true });
    const nodeDir = join(process.execPath, "../..");
    const args = ["configure", "build", "--loglevel=error", `--python=${python}`, `--nodedir=${nodeDir}`];
    execFileSync("node_modules/.bin/node-gyp", args, { cwd: root, stdio: "pipe" });

    const byGyp = join(root, "build/Release/torch_distributor.node");
    symlinkSync(locateAddon().libtorch.root, join(byGyp, "../libtorch"));
    const code = `const module = { exports: {} }; process.dlopen(module, process.env.ADDON); console.log(module.exports);`;
    expect((await runNode(root, code, { ADDON: byGyp })).output).toBe(
      expectedReport.replace("native", "../native"),
    );

    const linking = (addon: string) =>
      execFileSync("readelf", ["--dynamic", addon], { encoding: "utf8" }).match(
        /\((NEEDED|R\w*PATH|FLAGS\w*)\).*/g,
      );
    expect(linking(byGyp)).toEqual(linking(join(root, "build/current/torch_distributor.node")));
  });
});
