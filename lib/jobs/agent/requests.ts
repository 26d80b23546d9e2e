import { once } from "node:events";
import { closeSync, existsSync, openSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { streamChannel } from "../../protocol/channel.js";
import type { RankReply, RankRequest } from "../../protocol/rank.js";

/** `hungUp` aborts when the rank no longer waits for the answer. */
type Answer = (request: RankRequest, hungUp: AbortSignal) => Promise<RankReply>;

export interface RequestServer {
  path: string;
  close(): void;
}

export const SOCKET_NAME = "agent.sock";
/** A longer path does not fit in a socket address, so the folder is named by its descriptor instead. */
const MAX_SOCKET_PATH_BYTES = 100;

async function answerRank(socket: Socket, answer: Answer): Promise<never> {
  const rank = streamChannel<RankReply, RankRequest>(socket);
  const hungUp = new AbortController();
  socket.on("close", () => hungUp.abort());
  for (;;) {
    const request = await rank.receive();
    await rank.send(await answer(request, hungUp.signal).catch((error: Error) => ({ error: error.message })));
  }
}

/**
 * Answers ranks on a Unix socket in the private workspace. Unlike an inherited descriptor, a path still works
 * when a shell script, `npx` or MPI stands between the agent and the rank.
 */
export async function serveRequests(workspace: string, answer: Answer): Promise<RequestServer> {
  const folder = openSync(workspace, "r");
  let path = join(workspace, SOCKET_NAME);
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
    if (!existsSync("/proc/self/fd"))
      throw new Error(
        `The path ${path} is too long for a socket. Set TMPDIR to a folder with a shorter path.`,
      );
    path = `/proc/${process.pid}/fd/${folder}/${SOCKET_NAME}`;
  }

  const server = createServer((socket) => void answerRank(socket, answer).catch(() => socket.destroy()));
  await once(server.listen(path), "listening");
  return {
    path,
    close() {
      server.close();
      closeSync(folder);
    },
  };
}
