// The later steps, and the tutorial in Python, are in test/engines/docs/.

import { test } from "vitest";
import { useSandbox } from "../helpers/sandbox.js";
import { follow } from "./pages.js";

const sandbox = useSandbox();

test("the README's example learns its slope", () => follow(sandbox, "README.md", "train.ts"));

test("the tutorial trains in one process", () => follow(sandbox, "docs/tutorial.md", "single.ts"));
