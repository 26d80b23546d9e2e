import type { ProcessSpec } from "../../protocol/messages.js";
import { Variable } from "../../protocol/rank.js";
import type { JobPlan } from "./plan.js";

/** The first is torchrun's switch. The second keeps Python from loading what lets a script meet on another port. */
function isSwitchedOff({ host }: JobPlan): boolean {
  const env = { ...process.env, ...host.env };
  return env.TORCH_DISABLE_SHARE_RDZV_TCP_STORE === "1" || (env.TORCH_DEVICE_BACKEND_AUTOLOAD ?? "1") !== "1";
}

/** A wrapper that also gives the master port in another place has a server of its own in mind for it. */
function leavesPortToStore({ argv, env }: ProcessSpec, port: number): boolean {
  const { MASTER_PORT, TORCHELASTIC_USE_AGENT_STORE, ...others } = env;
  const mention = new RegExp(`(^|[:= ])${port}\\b`);
  return (
    TORCHELASTIC_USE_AGENT_STORE === "True" &&
    MASTER_PORT === String(port) &&
    ![...argv, ...Object.values(others)].some((text) => mention.test(text ?? ""))
  );
}

/** Decides whether the first host's agent or rank 0 serves the store, and says so in each rank's variables. */
export function chooseStoreServer(plan: JobPlan, specs: ProcessSpec[], address: string, port: number): void {
  const agentServes = !isSwitchedOff(plan) && specs.every((spec) => leavesPortToStore(spec, port));
  for (const { env } of specs) {
    env[Variable.store] = agentServes ? JSON.stringify({ address, port }) : null;
    if (!agentServes && env.TORCHELASTIC_USE_AGENT_STORE) env.TORCHELASTIC_USE_AGENT_STORE = "False";
  }
}
