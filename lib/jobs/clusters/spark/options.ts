import {
  type Check,
  checkBoolean,
  checkDuration,
  checkSettings,
  checkWord,
} from "../../../support/validation/checks.js";
import { ENGINE_CHECKS, type EngineOptions } from "../submitted/options.js";

/** Runs one barrier stage through `spark-submit`. Each task is a node. */
export interface SparkOptions extends EngineOptions {
  kind: "spark";
  /** Such as `spark://host:7077` or `yarn`. The default is Spark's own. */
  master?: string;
  conf?: Readonly<Record<string, string | number | boolean>>;
  /** Runs even where `spark.ssl.enabled` is set, though the ranks' tensors are not encrypted. */
  ignoreSsl?: boolean;
  /** How long to wait for enough executors. By default, for as long as they keep arriving. */
  slotTimeoutMs?: number;
}

export const SPARK_CHECKS: Record<Exclude<keyof SparkOptions, "kind">, Check> = {
  ...ENGINE_CHECKS,
  master: checkWord,
  conf: checkSettings,
  ignoreSsl: checkBoolean,
  slotTimeoutMs: checkDuration,
};
