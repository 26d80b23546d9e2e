import { join } from "node:path";
import { untilAborted } from "../../../support/system/abort.js";
import type { Link } from "../../link/link.js";
import {
  checkRelativePath,
  listFiles,
  partsOf,
  partsOfOutput,
  receiveFiles,
  type TransferLimits,
} from "../../link/transfer/index.js";
import { answerRequests } from "../requests.js";
import { linkPackages } from "./packages.js";
import { WrittenFiles } from "./written-files.js";

export interface FileAccess {
  limits?: TransferLimits;
  /** For a peer that has no token: the only checkpoint folders that it may read or write, each once. */
  only?: Set<string>;
}

/**
 * Answers the driver's requests about a job's files. Returns a function that stops all uploads, so that none writes
 * into a workspace that is being removed.
 */
export function serveFiles(link: Link, workspace: string, { limits, only }: FileAccess): () => Promise<void> {
  const stop = new AbortController();
  const uploads = new Set<Promise<unknown>>();
  let written: WrittenFiles | undefined;

  function checkIsAllowed(folder = ""): void {
    if (only && !only.delete(folder)) throw new Error("this host did not ask for that");
  }

  answerRequests(link, "put", async ({ into, checkpoint }, exchange) => {
    checkIsAllowed(into);
    const parts = untilAborted(exchange.receiveFiles(), stop.signal);
    const upload = receiveFiles(parts, workspace, { ...(!checkpoint && limits), into });
    uploads.add(upload);
    await upload.finally(() => uploads.delete(upload));
    await exchange.send({});
  });
  answerRequests(link, "get", async ({ path, checkpoint }, exchange) => {
    checkIsAllowed(path);
    if (checkpoint) return exchange.sendFiles(partsOf(await listFiles(path)));
    checkRelativePath(path);
    await exchange.sendFiles(partsOfOutput(join(workspace, path)));
  });
  answerRequests(link, "packages", async ({ project }, exchange) => {
    checkIsAllowed();
    stop.signal.throwIfAborted();
    linkPackages(workspace, project);
    await exchange.send({});
  });
  answerRequests(link, "watch", async ({ folder }, exchange) => {
    checkIsAllowed();
    checkRelativePath(folder);
    written = await WrittenFiles.watch(join(workspace, folder));
    await exchange.send({});
  });
  answerRequests(link, "outputs", async (request, exchange) => {
    if (!written) throw new Error("this host has no copy of the project");
    const [files, summary] = await written.find(request);
    await exchange.send({ ...summary, numFiles: files.length });
    if (files.length > 0) await exchange.sendFiles(partsOf(files));
  });

  return async () => {
    stop.abort(new Error("the job has ended there"));
    await Promise.allSettled(uploads);
  };
}
