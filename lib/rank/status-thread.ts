/** A thread of each Node rank, which tells the agent what the main thread is doing. It sleeps until it is asked. */
import { connect } from "node:net";
import { parentPort, workerData } from "node:worker_threads";
import { streamChannel } from "../protocol/channel.js";
import type { RankActivity } from "../protocol/messages.js";
import type { RankReply, RankRequest } from "../protocol/rank.js";
import { type GroupProgress, readProgress } from "./progress.js";
import type { StatusMessage, StatusThreadData } from "./status.js";

const { socket, rank } = workerData as StatusThreadData;
const groups = new Map<string, GroupProgress>();
parentPort!.on("message", (message: StatusMessage) => {
  if (message.type === "group") groups.set(message.progress.id, message.progress);
  if (message.type === "group-closed") groups.delete(message.id);
});

async function describe(wantsStack = false): Promise<RankActivity> {
  const activity = { pid: process.pid, groups: [...groups.values()].map(readProgress) };
  if (!wantsStack) return activity;
  const { mainThreadStack } = await import("./stack.js");
  return { ...activity, stack: await mainThreadStack(activity.groups.some(({ running }) => running)) };
}

const agent = streamChannel<RankRequest, RankReply>(connect(socket));
for (let activity: RankActivity | undefined; ;) {
  await agent.send({ type: "status", rank, activity });
  const { wantsStack, error } = await agent.receive();
  if (error !== undefined) break;
  activity = await describe(wantsStack);
}
