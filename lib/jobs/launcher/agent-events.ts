import type { Host, LostHost } from "../clusters/cluster.js";
import type { AgentEvent } from "../../protocol/messages.js";
import { lostHosts, TrainingError } from "./training-error.js";

export function hostLost(host: LostHost, { message }: Error): TrainingError {
  const error = new TrainingError("host-lost", `The job lost the host ${host.name}: ${message}.`);
  lostHosts.set(error, host);
  return error;
}

/** An agent's next event. Rejects with a `TrainingError` if its host is lost or it cannot go on. */
export async function nextEvent(host: Host): Promise<AgentEvent> {
  const { name, agent } = host;
  const event = await agent.receive().catch((error: Error) => {
    throw hostLost(host, error);
  });
  if (event.type === "error")
    throw new TrainingError("failed", `The job could not run on ${name}: ${event.message}`);
  if (event.type === "expired")
    throw new TrainingError("timeout", `${name} stopped the job: ${event.message}`);
  return event;
}

export async function expectEvent<Type extends AgentEvent["type"]>(
  host: Host,
  type: Type,
  notify: (message: string) => void,
): Promise<Extract<AgentEvent, { type: Type }>> {
  for (;;) {
    // Other events are skipped. A report can come after `finished`, if its rank was killed just as the commit ended.
    const event = await nextEvent(host);
    if (event.type === "notice") notify(event.message);
    if (event.type === type) return event as Extract<AgentEvent, { type: Type }>;
  }
}
