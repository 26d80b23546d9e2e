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

/**
 * Answers the driver's requests about a job's files. Returns a function that stops all uploads, so that none writes
 * into a workspace that is being removed.
 */
export function serveFiles(link: Link, workspace: string, limits?: TransferLimits): () => Promise<void> {
  const stop = new AbortController();
  const uploads = new Set<Promise<unknown>>();

  answerRequests(link, "put", async ({ into, checkpoint }, exchange) => {
    const parts = untilAborted(exchange.receiveFiles(), stop.signal);
    const upload = receiveFiles(parts, workspace, { ...(!checkpoint && limits), into });
    uploads.add(upload);
    await upload.finally(() => uploads.delete(upload));
    await exchange.send({});
  });
  answerRequests(link, "get", async ({ path, checkpoint }, exchange) => {
    if (checkpoint) return exchange.sendFiles(partsOf(await listFiles(path)));
    checkRelativePath(path);
    await exchange.sendFiles(partsOfOutput(join(workspace, path)));
  });
  answerRequests(link, "packages", async ({ project }, exchange) => {
    stop.signal.throwIfAborted();
    linkPackages(workspace, project);
    await exchange.send({});
  });

  return async () => {
    stop.abort(new Error("the job has ended there"));
    await Promise.allSettled(uploads);
  };
}
