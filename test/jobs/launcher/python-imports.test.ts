import { relative } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { importsIn, withPythonImports } from "#lib/jobs/launcher/files/python-imports.js";
import { useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test("each way of writing an import gives its module", () => {
  const forms = [
    (a, b) => `import ${a}.${b}`,
    (a, b) => `import os, ${a}.${b} as other  # import nothing`,
    (a, b) => `    from ${a} import (\n  x,  # (first)\n  ${b} as y,\n)`,
    (a, b) => `from ${a} \\\n  import ${b}`,
    (a, b) => `try: import os; from ${a} import ${b}`,
    (a, b) => `model = importlib.import_module('${a}.${b}')`,
  ];
  const name = fc.constantFrom("utils", "_x1", "données", "imports", "from_disk");
  const property = fc.property(
    fc.constantFrom(...forms),
    name,
    name,
    fc.constantFrom("\n", "\r\n"),
    (form, a, b, end) => {
      expect(importsIn(`x = 1\n${form(a, b)}\n`.replaceAll("\n", end))).toContain(`${a}.${b}`);
    },
  );
  fc.assert(property, { seed: 1 });
});

test("a script's own modules and packages are found, and nothing else", () => {
  const needed = {
    "scripts/train.py": "\uFEFFimport utils, torch, datasets\nfrom layers.attention import Head",
    "scripts/utils.py": "import train\nfrom models import build",
    "layers/attention.py": "from . import masks\nfrom .ops.fused import *",
    "layers/masks.py": "",
    "layers/ops/fused.py": "from ..norm import rms",
    "layers/norm.py": "",
    "models/__init__.py": "",
    "models/by_name/__init__.py": "",
    "models/by_name/resnet.py": "",
  };
  const others = { "scripts/plot.py": "", "datasets/download.py": "", "models/weights.pt": "" };
  for (const [name, text] of Object.entries({ ...needed, ...others })) sandbox.write(name, text);
  const named = (files: string[]) => files.map((file) => relative(sandbox.folder, file)).sort();

  const roots = [sandbox.path("scripts"), sandbox.folder];
  expect(named(withPythonImports([sandbox.path("scripts/train.py")], roots))).toEqual(
    Object.keys(needed).sort(),
  );
  expect(named(withPythonImports([], roots, ["layers.ops.fused"]))).toEqual([
    "layers/norm.py",
    "layers/ops/fused.py",
  ]);
});
