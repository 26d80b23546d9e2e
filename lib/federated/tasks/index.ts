import type { TaskFactory } from "../task.js";
import { classifCnn } from "./classif-cnn.js";
import { ecgCnn } from "./ecg-cnn.js";
import { mlmBert } from "./mlm-bert.js";
import { nlgGru } from "./nlg-gru.js";

export type BuiltInTask = "classif_cnn" | "ecg_cnn" | "mlm_bert" | "nlg_gru";

export const BUILT_IN_TASKS: Record<BuiltInTask, TaskFactory> = {
  classif_cnn: classifCnn,
  ecg_cnn: ecgCnn,
  mlm_bert: mlmBert,
  nlg_gru: nlgGru,
};
