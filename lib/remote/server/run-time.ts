import type { AgentChannel } from "../../protocol/messages.js";

/** The longest that a job whose time is up may take to end, whatever shutdown timeout it asked for. */
const GRACE_MS = 30_000;

/**
 * Stops a job's processes `limitMs` after the first of them started, restarts included. The link stays up, so the
 * client still gets their last lines and their files. A host that is kept for another job has the whole limit for each,
 * and is given up if the last one's runs out while it is idle.
 */
export function limitRunTime(agent: AgentChannel, limitMs: number): AgentChannel {
  let timer: NodeJS.Timeout | undefined;
  let expired = false;
  let isIdle = false;
  const kill = () => void agent.send({ type: "stop", signal: "SIGKILL" });

  function expire(): void {
    expired = true;
    if (isIdle) return agent.close();
    void agent.send({ type: "stop", signal: "SIGTERM" });
    timer = setTimeout(kill, GRACE_MS).unref();
  }

  return {
    async send(command) {
      if (command.type === "end-job" && expired) agent.close();
      if (command.type === "end-job") isIdle = true;
      if (command.type === "configure" && isIdle) {
        clearTimeout(timer);
        [timer, isIdle] = [undefined, false];
      }
      await agent.send(command);
      if (command.type !== "start") return;
      if (expired) kill();
      timer ??= setTimeout(expire, limitMs).unref();
    },
    async receive() {
      const event = await agent.receive().catch((error: unknown) => {
        clearTimeout(timer);
        throw error;
      });
      if (event.type !== "finished" || !expired) return event;
      const message = `it ran for longer than the limit of ${limitMs / 1000} s. The server's --max-run-time sets that.`;
      return { type: "expired", message };
    },
    close: () => agent.close(),
  };
}
