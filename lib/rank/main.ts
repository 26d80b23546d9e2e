/** The program that a rank runs for a callable: `node main.js PAYLOAD PROJECT_ROOT`. */
import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { importModule } from "../payload/decode/modules.js";
import { unpackFile } from "../payload/unpack.js";
import { type Invocation, Variable } from "../protocol/rank.js";
import { announceExit } from "./agent-link.js";
import { quoteUsersSourceOnError } from "./uncaught.js";

async function findFunction(call: Invocation, projectRoot: string): Promise<(...args: unknown[]) => unknown> {
  if ("callable" in call) return call.callable;
  const { modulePath, exportName } = call;
  const file = resolve(projectRoot, modulePath);
  const exports = (await importModule({ file, loader: "import" })) as Record<string, unknown> & {
    default?: Record<string, unknown>;
  };
  // Node makes all of a CommonJS module's exports its default one, and cannot see every name among them.
  const found = [exports[exportName], exports.default?.[exportName]].find(
    (each) => typeof each === "function",
  );
  if (found) return found as (...args: unknown[]) => unknown;
  const names = Object.keys(exports).join(", ") || "nothing";
  throw new TypeError(
    `${pathToFileURL(file).href} exports no function named "${exportName}". It exports ${names}.`,
  );
}

function refuseToEndEarly(): never {
  throw new Error("The function's promise can never settle: nothing is left running that could resolve it.");
}

async function callFunction(payloadFile: string, projectRoot: string, onLoaded?: () => void): Promise<void> {
  const resultFile = process.env[Variable.resultFile];
  // Most ranks send no result, and start sooner without the code that packs one.
  const packer = resultFile ? await import("../payload/pack.js") : undefined;
  const call = (await unpackFile(payloadFile, { projectRoot })) as Invocation;
  const callable = await findFunction(call, projectRoot);
  onLoaded?.();
  const result = await callable(...call.args);
  // One turn of the event loop brings out a rejection that the function did not await.
  await new Promise(setImmediate);
  const reply = !process.env[Variable.storesResult];
  if (packer) await writeFile(resultFile!, packer.pack({ result }, { projectRoot, reply }).chunks);
}

/** The function has returned, so a timer or a process group that it left open must not keep the job alive. */
function exit(): never {
  process.on("exit", announceExit);
  process.exit(0);
}

const [payloadFile, projectRoot] = process.argv.slice(2) as [string, string];
quoteUsersSourceOnError();
process.on("beforeExit", () => setImmediate(() => refuseToEndEarly()));

const reusable = process.env[Variable.reuse] ? new (await import("./reuse.js")).ReusableRank() : undefined;
do await callFunction(payloadFile, projectRoot, () => reusable?.beginCall());
while (await reusable?.waitForNextRun(exit));
exit();
