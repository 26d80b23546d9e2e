/** What the API server says of a pod. */
import { ROLE_LABEL } from "./template.js";
import type { V1ContainerState, V1Pod } from "./types.js";

/** With the fields that every stored pod has. */
export type Pod = Required<Pick<V1Pod, "metadata" | "spec" | "status">> & {
  metadata: { name: string; labels: Record<string, string> };
};

const INDEX_LABELS = ["training.kubeflow.org/replica-index", "batch.kubernetes.io/job-completion-index"];

/** Image pull errors that a retry will not cure, unlike those of a busy or unreachable registry. */
const PERMANENT_PULL_ERROR =
  /not found|manifest unknown|denied|unauthorized|forbidden|no match for platform/i;

const containersOf = ({ status }: Pod) => [
  ...(status.initContainerStatuses ?? []),
  ...(status.containerStatuses ?? []),
];

function stateOf(pod: Pod, container: string): V1ContainerState | undefined {
  const { state, lastState } = containersOf(pod).find(({ name }) => name === container) ?? {};
  // A TrainJob's container is restarted when it fails. The new one is no use to us, as it has none of the job's state.
  return lastState?.terminated ? lastState : state;
}

export const isRunning = (pod: Pod, container: string): boolean => Boolean(stateOf(pod, container)?.running);

export function isReplica({ metadata: { labels } }: Pod, role: string, index: number): boolean {
  return labels[ROLE_LABEL] === role && INDEX_LABELS.some((label) => labels[label] === `${index}`);
}

/** How the pod ended, if it has. The text, like that of `startProblemOf`, follows "The pod NAME". */
export function describeExit(pod: Pod | undefined, container: string): string | undefined {
  if (!pod) return "was deleted";
  const { phase, reason, message, conditions } = pod.status;
  const disruption = conditions?.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  const ended = stateOf(pod, container)?.terminated;
  if (!ended && phase !== "Failed") return undefined;
  if (reason ?? disruption)
    return `was stopped (${reason ?? disruption!.reason}: ${message ?? disruption?.message})`;
  if (pod.metadata.deletionTimestamp) return "was deleted";
  const last = ended ?? containersOf(pod).find(({ state }) => state?.terminated?.exitCode)?.state?.terminated;
  if (!last) return "failed";
  const lines = last.message?.trim().replaceAll("\n", "\n  ");
  return `ended with code ${last.exitCode} (${last.reason})${lines ? `. Its last lines:\n  ${lines}` : ""}`;
}

/** What keeps the pod from starting, and whether that is permanent. */
export function startProblemOf(pod: Pod): { text: string; isPermanent: boolean } | undefined {
  const unscheduled = pod.status.conditions?.find(
    ({ type, status }) => type === "PodScheduled" && status === "False",
  );
  if (unscheduled) return { text: `cannot be scheduled yet: ${unscheduled.message}`, isPermanent: false };
  const { reason, message } =
    containersOf(pod).find(({ state }) => state?.waiting?.message)?.state?.waiting ?? {};
  if (!message) return undefined;
  if (reason === "ErrImagePull" || reason === "ImagePullBackOff")
    return { text: `cannot pull its image: ${message}`, isPermanent: PERMANENT_PULL_ERROR.test(message) };
  if (reason === "InvalidImageName" || reason === "ErrImageNeverPull")
    return { text: `cannot pull its image: ${message}`, isPermanent: true };
  return { text: `cannot start its container: ${message}`, isPermanent: false };
}
