/** What goes before a rank's lines. */
import type { StreamName, TerminalSize } from "../../protocol/messages.js";
import { terminalSize } from "./terminal.js";

export interface LineSource {
  rank: number;
  localRank: number;
  stream: StreamName;
}

const template = () => process.env.TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE;

/** The user's template, filled in, or else the rank. `teed` lines have torchrun's prefix. */
export function linePrefix({ rank, localRank }: LineSource, role: string, teed = false): string {
  const given = template();
  if (teed && !given) return `[${role}${localRank}]:`;
  if (given === undefined) return `[rank ${rank}] `;
  const values: Record<string, string> = { role_name: role, rank: `${rank}`, local_rank: `${localRank}` };
  return given.replaceAll(/\$(?:\{(\w+)\}|(\w+))/g, (text, braced?: string, bare?: string) => {
    const name = (braced ?? bare)!;
    return Object.hasOwn(values, name) ? values[name]! : text;
  });
}

/** A rank draws on our terminal with no prefix, which would upset its bars, unless the user has asked for one. */
export const terminalToDrawOn = (stream: StreamName): TerminalSize | undefined =>
  template() ? undefined : terminalSize(stream);
