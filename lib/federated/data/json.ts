import { isRecord } from "../../support/validation/records.js";
import type { Column, UsersFile } from "./format.js";
import { readJson } from "./text.js";

const field = (value: unknown, key: string) =>
  isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;

function column(...candidates: unknown[]): Column | undefined {
  const rows = candidates.find(Array.isArray);
  return rows && { length: rows.length, read: () => rows };
}

export function openJson(file: string): UsersFile {
  const root = readJson(file);
  return {
    ids: field(root, "users"),
    counts: field(root, "num_samples"),
    find(id) {
      const [data, labels] = [field(field(root, "user_data"), id), field(field(root, "user_data_label"), id)];
      return { x: column(data, field(data, "x")), y: column(labels, field(data, "y")) };
    },
  };
}
