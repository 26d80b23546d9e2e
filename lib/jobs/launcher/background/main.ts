/** The driver of a job from `submit()`. */
import { insideBatch } from "../../clusters/slurm/batch.js";
import { type JobOrder, planJob } from "../job-plan.js";
import { drive } from "./drive.js";

await drive<JobOrder>(async (order, isBatch) => {
  const { cluster } = order.options;
  const options = {
    ...order.options,
    cluster: isBatch && cluster?.kind === "slurm" ? insideBatch(cluster) : cluster,
  };
  return { plan: planJob({ ...order, options }) };
});
