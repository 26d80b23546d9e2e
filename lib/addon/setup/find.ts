import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { findProgram } from "../../support/system/programs.js";
import { libtorchInUse, projectLibtorchFolder } from "../layout.js";
import {
  buildName,
  inspectLibtorch,
  isPresent,
  type Libtorch,
  Unreadable,
  type Variant,
} from "../libtorch.js";
import { Attempts } from "./attempts.js";
import { cachePath } from "./cache.js";
import { checkBuildTools } from "./compile.js";
import { cudaIncludeFolders } from "./cuda-headers.js";
import { fetchLibtorch } from "./fetch.js";
import { gapToSupported, pinFor, supportedVersions } from "./pins.js";
import { announce } from "./progress.js";
import { fingerprintOf, prebuildFolder, readyMadeAddons } from "./ready-made.js";
import { loadFailure } from "./trial-load.js";

const execute = promisify(execFile);
const supported = supportedVersions.join(" or ");

/** Looks in LIBTORCH, the project, the cache and Python, and else fetches. Without a variant, either one will do. */
export async function findLibtorch(variant?: Variant): Promise<Libtorch> {
  const attempts = new Attempts();
  const { LIBTORCH } = process.env;
  if (LIBTORCH) {
    // The user chose this one, so another must not quietly take its place.
    const chosen = await attempts.try(`LIBTORCH=${LIBTORCH}`, () =>
      chosenLibtorch(resolve(LIBTORCH), variant),
    );
    if (chosen) return chosen;
    throw attempts.failure(
      `Set LIBTORCH to a folder with the include/ and lib/ of libtorch ${supported}, or unset it to have one fetched.`,
    );
  }
  attempts.note("LIBTORCH", "not set");

  const found =
    (await attempts.try(`the cache at ${cachePath("libtorch")}`, () => storedLibtorch(variant))) ??
    (await attempts.try("Python's torch", () => pythonLibtorch(variant)));
  if (found) return found;

  const pin = pinFor(variant ?? "cpu");
  if (pin) return fetchLibtorch(pin, attempts);
  attempts.note("the pinned wheels", `there are none for ${variant} on ${process.arch}`);
  throw attempts.failure(
    `Install such a build of PyTorch ${supported}, and set LIBTORCH to its torch folder.`,
  );
}

function chosenLibtorch(root: string, variant?: Variant): Libtorch {
  const libtorch = inspectLibtorch(root);
  const gap = gapToSupported(libtorch);
  checkUsable(libtorch, variant, 1);
  if (gap > 0)
    announce(`Warning: trying libtorch ${libtorch.version}, though only ${supported} is supported.`);
  return libtorch;
}

/** One that an earlier set-up left. The project's own copy wins over the cache's. */
function storedLibtorch(variant?: Variant): Libtorch {
  const unreadable: string[] = [];
  function orNone<Item>(list: () => Item[]): Item[] {
    try {
      return list();
    } catch (error) {
      if (error instanceof Unreadable) unreadable.push(error.message);
      return [];
    }
  }
  const usable = [cachePath("libtorch"), projectLibtorchFolder].flatMap((folder) =>
    orNone(() => (isPresent(folder) ? readdirSync(folder).toSorted() : [])).flatMap((name) =>
      orNone(() => {
        const libtorch = inspectLibtorch(join(folder, name, "torch"));
        checkUsable(libtorch, variant);
        return name === buildName(libtorch) ? [libtorch] : [];
      }),
    ),
  );
  // What `setup --cuda` chose stays chosen.
  const preferred = libtorchInUse()?.variant ?? "cpu";
  const libtorch = usable.findLast((each) => each.variant === preferred) ?? usable.at(-1);
  if (!libtorch && unreadable.length > 0) throw new Error(unreadable.join("; "));
  if (!libtorch) throw new Error(`it holds no ${variant ? `${variant} build of ` : ""}libtorch ${supported}`);
  return libtorch;
}

export async function torchFolderOf(python: string): Promise<string | undefined> {
  // Importing torch would take seconds.
  const script = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')";
  const origin = (await execute(python, ["-c", script])).stdout.trim();
  return origin ? resolve(origin, "..") : undefined;
}

async function pythonLibtorch(variant?: Variant): Promise<Libtorch> {
  const python = findProgram("python3", "python");
  if (!python) throw new Error("no Python is on the PATH");
  const root = await torchFolderOf(python);
  if (!root) throw new Error(`${python} has none`);
  const libtorch = inspectLibtorch(root);
  checkUsable(libtorch, variant);
  if (libtorch.root === libtorchInUse()?.root) return libtorch;
  await checkLoadsInNode(libtorch);
  // With no compiler, the pinned libtorch and its prebuilt addon will work where this one cannot.
  if (existsSync(prebuildFolder) && readyMadeAddons(fingerprintOf(libtorch)).length === 0) checkBuildTools();
  return libtorch;
}

function checkUsable(libtorch: Libtorch, variant: Variant | undefined, allowedGap = 0): void {
  if (gapToSupported(libtorch) > allowedGap) throw new Error(`it is ${libtorch.version}, not ${supported}`);
  if (variant && libtorch.variant !== variant)
    throw new Error(`it is a ${libtorch.variant} build, not ${variant}`);
  if (libtorch.variant === "cuda") cudaIncludeFolders(libtorch.root);
}

/** conda's build, for one, needs a newer libstdc++ than Node may have. Better to know before compiling. */
async function checkLoadsInNode({ root }: Libtorch): Promise<void> {
  const failure = await loadFailure(join(root, "lib/libtorch_cpu.so"));
  // A library that loads well is still no addon, and Node says so.
  if (!failure?.includes("did not self-register")) throw new Error(`Node cannot load it: ${failure}`);
}
