import { invalidArgument } from "../../../support/validation/arguments.js";
import {
  type Check,
  checkBoolean,
  checkDuration,
  checkObject,
  checkSettings,
  checkWord,
} from "../../../support/validation/checks.js";
import { readOptions } from "../../../support/validation/options.js";
import { ENGINE_CHECKS, type EngineOptions } from "../submitted/options.js";

type Settings = Readonly<Record<string, string | number | boolean>>;

/** The rows that Spark divides among the ranks: the result of a query, or the files at a path. */
export type DataFrameSource =
  | {
      /** A query in Spark SQL, such as `SELECT features, label FROM events`. */
      sql: string;
    }
  | {
      /** A file or folder that every executor can read, such as `hdfs:///tables/events`. */
      path: string;
      /** One of Spark's data sources, such as `"csv"` or `"delta"`. The default is `"parquet"`. */
      format?: string;
      /** Options of that data source, such as `{ header: true }`. */
      options?: Settings;
    };

/** Runs one barrier stage through `spark-submit`. Each task is a node. */
export interface SparkOptions extends EngineOptions {
  kind: "spark";
  /** Such as `spark://host:7077` or `yarn`. The default is Spark's own. */
  master?: string;
  /** Spark's settings by name, such as `{ "spark.executor.memory": "4g" }`. */
  conf?: Settings;
  /**
   * Rows for the ranks to train on. Each rank finds its share, as Arrow files, in `getContext().dataFiles`.
   *
   * @example
   * new TorchDistributor({ cluster: { kind: "spark", dataFrame: { path: "hdfs:///tables/events" } } });
   */
  dataFrame?: DataFrameSource;
  /** Runs even where `spark.ssl.enabled` is set, though the ranks' tensors are not encrypted. */
  ignoreSsl?: boolean;
  /** How long to wait for enough executors. By default, for as long as they keep arriving. */
  slotTimeoutMs?: number;
}

const checkText: Check = (name, value) => {
  checkWord(name, value);
  if (!(value as string).trim()) throw invalidArgument(name, "a string that is not blank", value);
};

const checkDataFrame: Check = (name, value) => {
  checkObject(name, value);
  const rules = { sql: checkText, path: checkText, format: checkText, options: checkSettings };
  const source = readOptions(name, value as Record<string, unknown>, rules, (key) => `${name}.${key}`);
  if ("sql" in source ? Object.keys(source).length === 1 : "path" in source) return source;
  throw invalidArgument(name, "either { sql } or { path, format, options }", value);
};

export const SPARK_CHECKS: Record<Exclude<keyof SparkOptions, "kind">, Check> = {
  ...ENGINE_CHECKS,
  master: checkWord,
  conf: checkSettings,
  dataFrame: checkDataFrame,
  ignoreSsl: checkBoolean,
  slotTimeoutMs: checkDuration,
};
