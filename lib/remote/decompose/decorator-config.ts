/** The configuration that GraphNet's own commands take: JSON, in base64. */
import { decodeText } from "../../support/system/text.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { checkArray, checkBoolean } from "../../support/validation/checks.js";
import { isRecord } from "../../support/validation/records.js";
import { warn } from "../../support/validation/warnings.js";
import type { Cuts } from "./cuts.js";

export interface DecoratorConfig extends Cuts {
  /** Names the pieces and their folder. */
  name?: string;
}

const OPTIONS = {
  split_positions: ["splitPositions", checkArray],
  subgraph_ranges: ["subgraphRanges", checkArray],
  group_head_and_tail: ["groupHeadAndTail", checkBoolean],
  chain_style: ["chainStyle", checkBoolean],
  use_all_inputs: ["useAllInputs", checkBoolean],
} as const;

/** GraphNet's server replaces `output_dir` too, and a `filter_config` means nothing without its `filter_path`. */
const UNUSED = ["output_dir", "filter_config"];

function parse(base64: string): unknown {
  try {
    return JSON.parse(decodeText(Buffer.from(base64, "base64"), "the decorator config"));
  } catch {
    throw new SyntaxError("Expected JSON in base64, as `base64 -w 0 config.json` prints it.");
  }
}

function sectionOf(holder: unknown, name: string): Record<string, unknown> {
  const section = isRecord(holder) ? holder[name] : undefined;
  if (isRecord(section)) return section;
  throw invalidArgument(name, "an object", section);
}

export function readDecoratorConfig(base64: string): DecoratorConfig {
  const decorator = sectionOf(parse(base64), "decorator_config");
  const { name = null } = decorator;
  if (name !== null && (typeof name !== "string" || !/^(?!\.\.?$)[^/\0]+$/.test(name)))
    throw invalidArgument("name", "a folder's name", name);

  const config: DecoratorConfig = { name: name ?? undefined };
  for (const [key, value] of Object.entries(sectionOf(decorator, "custom_extractor_config"))) {
    if (value === null || UNUSED.includes(key)) continue;
    if (Object.hasOwn(OPTIONS, key)) {
      const [option, check] = OPTIONS[key as keyof typeof OPTIONS];
      check(key, value);
      Object.assign(config, { [option]: value });
    } else warn(`The decorator config's ${key} is not supported, and has no effect.`);
  }
  // Given both, GraphNet takes the positions in chain style, and otherwise the ranges.
  if (config.splitPositions && config.subgraphRanges)
    delete config[
      config.chainStyle && config.splitPositions.length > 0 ? "subgraphRanges" : "splitPositions"
    ];
  // It skips the empty piece between two equal positions.
  config.splitPositions &&= config.splitPositions.filter((each, index, all) => each !== all[index - 1]);
  return config;
}
