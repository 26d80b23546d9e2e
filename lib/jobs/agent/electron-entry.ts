/** The agent's entry under Electron. It greets before it loads anything else, so that the driver need not wait long. */
import { writeSync } from "node:fs";
import { GREETING } from "./electron.js";

writeSync(1, GREETING);
await import("./main.js");
