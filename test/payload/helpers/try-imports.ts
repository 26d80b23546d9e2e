import { CASES, FILES, type ImportCase, LINKS, MANIFEST } from "./import-cases.js";
import { Project, TSX, VITEST } from "./project.js";

const LOADERS = {
  tsx: [TSX, "--conditions=source", "src/main.mts"],
  vitest: [VITEST, "run", "--disable-console-intercept", "--globals", "src/main.test.ts"],
  node: ["--conditions=source", "src/main.mts"],
};

export interface Trial {
  loader: keyof typeof LOADERS;
  type: "module" | "commonjs";
  cases?: (keyof typeof CASES)[];
  node?: string;
  /** TorchDistributor's. */
  options?: object;
}

const source = ({ head, use }: ImportCase) => `${head};\nexport const read = async () => ${use};`;

/** Each case is tried with its import beside the callable, and in a module that the callable imports. */
function caseFiles(name: keyof typeof CASES): [string, string][] {
  return [
    [`src/${name}-direct.ts`, source(CASES[name])],
    [`src/${name}-helper.ts`, source(CASES[name])],
    [
      `src/${name}-indirect.ts`,
      source({ head: `import { read as get } from "./${name}-helper.ts"`, use: "get()" }),
    ],
  ];
}

/**
 * Calls each case's function in a driver, and then in a rank of its own. Gives both outcomes for the cases that the
 * driver's loader can load, by names such as "jsonNamed-direct".
 */
export async function tryImports(trial: Trial): Promise<Record<"driver" | "rank", Record<string, unknown>>> {
  const { loader, type, node, options } = trial;
  const all = Object.keys(CASES) as (keyof typeof CASES)[];
  // Node ends the driver at an `export` in a .cts file, though the import's rejection is caught.
  const suits = (each: ImportCase) =>
    each.vite ? loader === "vitest" : loader !== "node" || !source(each).includes("compiled.cts");
  const cases = trial.cases ?? all.filter((name) => suits(CASES[name]));
  const names = cases.flatMap((name) => [`${name}-direct`, `${name}-indirect`]);
  const main = `
    import { TorchDistributor } from "torch-distributor";
    async function main() {
      const [driver, rank] = [{}, {}];
      for (const name of ${JSON.stringify(names)}) {
        let read;
        try {
          ({ read } = await import(/* @vite-ignore */ import.meta.dirname + "/" + name + ".ts"));
          driver[name] = [await read()];
        } catch { continue; }
        rank[name] = await new TorchDistributor({ stdio: "silent", ...${JSON.stringify(options)} })
          .run(read).then((value) => [value], (error) => error.message);
      }
      console.log("result:", JSON.stringify({ driver, rank }));
    }`;
  using project = new Project(
    {
      ...FILES,
      ...Object.fromEntries(cases.flatMap(caseFiles)),
      "package.json": JSON.stringify({ ...MANIFEST, type }),
      "src/main.mts": `${main}\nawait main();`,
      "src/main.test.ts": `${main}\ntest("imports", main);`,
    },
    LINKS,
  );
  return await project.node(LOADERS[loader], { node });
}
