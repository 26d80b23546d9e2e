import { Command, Option } from "commander";
import { loadAddon } from "../native/load.js";
import { setup } from "../native/setup/setup.js";

export default function setupCommand(): Command {
  return new Command()
    .description(
      "Get libtorch and build the native addon. libtorch comes from the folder in LIBTORCH, the per-user " +
        "cache or Python's torch, in that order, and is downloaded if none of them has one.",
    )
    .option("--cuda", "use a CUDA build of libtorch (a download of 2.5 GB)")
    .addOption(new Option("--cpu", "use a CPU build of libtorch").conflicts("cuda"))
    .action(async ({ cuda, cpu }: { cuda?: true; cpu?: true }) => {
      const { version, variant, root } = await setup(cuda ? "cuda" : cpu && "cpu");
      loadAddon();
      console.log(`The addon is ready, on libtorch ${version} (${variant}) in ${root}.`);
    });
}
