import { existsSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { cachePath } from "#lib/addon/setup/cache.js";
import { requires } from "../engines/helpers/python.js";
import { mnistArguments, mnistFiles, nodes } from "./helpers/mnist.js";
import { fullPath, gitUrl, Project } from "./helpers/project.js";

const project = new Project(mnistFiles);
// The user's own cache has the addon that the checkout uses, which saves compiling the same sources again.
Object.assign(project.env, { PATH: fullPath, TORCH_DISTRIBUTOR_CACHE: cachePath() });
beforeAll(() => project.install(gitUrl, "mnist-data"));

test("a git URL brings no prebuilt addon", () => {
  expect(existsSync(project.path("node_modules/torch-distributor/prebuilds"))).toBe(false);
});

// The files are the tarball's, whose tests try every pair.
for (const [major, language] of [
  [20, "TypeScript"],
  [22, "CommonJS"],
  [24, "ESM"],
]) {
  requires(existsSync(nodes[major]), `Node ${major}`)(`on Node ${major}`, () => {
    test(`the example trains from ${language}`, () =>
      project.expectToTrain([nodes[major], ...mnistArguments[language]]));
  });
}
