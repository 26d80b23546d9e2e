import { isRecord } from "../../support/validation/records.js";
import { inspect } from "node:util";

interface Printable {
  namedChildren(): [string, Printable][];
}

function isSetting(value: unknown): boolean {
  if (Array.isArray(value)) return value.length <= 8 && value.length > 0 && value.every(Number.isFinite);
  return ["number", "boolean", "string"].includes(typeof value);
}

/** A tree like the one that Python prints, with the settings of each innermost module. */
export function printModule(module: Printable): string {
  const { name } = module.constructor;
  const children = module.namedChildren().map(([key, child]) => `(${key}): ${printModule(child)}`);
  if (children.length > 0) return `${name}(\n${children.join("\n").replaceAll(/^/gm, "  ")}\n)`;

  const settings = Object.entries(module)
    .flatMap(([key, value]): [string, unknown][] =>
      key === "options" && isRecord(value) ? Object.entries(value) : [[key, value]],
    )
    .filter(([key, value]) => key !== "training" && isSetting(value))
    .map(([key, value]) => `${key}=${inspect(value, { maxStringLength: 40, compact: true })}`);
  return `${name}(${settings.join(", ")})`;
}
