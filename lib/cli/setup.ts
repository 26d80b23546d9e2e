import { Command, Option } from "commander";
import { locateAddon } from "../addon/layout.js";
import { preloadFor } from "../addon/libtorch.js";
import { setupPython } from "../addon/setup/python.js";
import { setup } from "../addon/setup/setup.js";
import { loadFailure } from "../addon/setup/trial-load.js";

interface Flags {
  cuda?: true;
  cpu?: true;
  fromSource?: true;
  inProject?: true;
  python?: string | true;
}

async function setUpPython({ python, fromSource }: Flags): Promise<void> {
  const program = typeof python === "string" ? python : process.env.PYTHON_EXEC || "python3";
  const { version, root } = await setupPython(program, { fromSource });
  console.log(`--fast-python is ready for PyTorch ${version} in ${root}.`);
}

async function setUp({ cuda, cpu, fromSource, inProject }: Flags): Promise<void> {
  const libtorch = await setup(cuda ? "cuda" : cpu && "cpu", { fromSource, inProject });
  const { path } = locateAddon();
  const preload = preloadFor(libtorch, process.env);
  const failure = await loadFailure(path, preload);
  if (failure) throw new Error(`The addon is built, but Node cannot load it: ${failure}`);

  console.log(
    `The addon is ready, on libtorch ${libtorch.version} (${libtorch.variant}) in ${libtorch.root}.`,
  );
  if (preload && (await loadFailure(path))) {
    console.log(`To use it outside the ranks that our launcher starts, run Node with LD_PRELOAD=${preload}`);
  }
}

export default function setupCommand(): Command {
  return new Command()
    .description(
      "Get libtorch and the native addon. libtorch comes from the folder in LIBTORCH, the per-user cache or " +
        "Python's torch, in that order, and is downloaded if none of them has one. The addon is compiled " +
        "unless a prebuilt or cached one fits.",
    )
    .option("--cuda", "use a CUDA build of libtorch (a download of 2.5 GB)")
    .addOption(new Option("--cpu", "use a CPU build of libtorch").conflicts("cuda"))
    .option("--from-source", "compile the addon, even if a prebuilt or cached one fits")
    .option("--in-project", "copy libtorch into node_modules, so that a copy of that folder works elsewhere")
    .addOption(
      new Option(
        "--python [program]",
        "instead, get --fast-python's library for this Python's PyTorch (default: PYTHON_EXEC, or python3)",
      ).conflicts(["cuda", "cpu", "inProject"]),
    )
    .action((flags: Flags) => (flags.python === undefined ? setUp(flags) : setUpPython(flags)));
}
