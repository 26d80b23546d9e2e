/**
 * JSON as Python reads and writes it: with bare NaN and Infinity, and integers of any size. Node's JSON has none of
 * them, so they pass through it as strings that start with a random prefix, which no user's text can have.
 */

const MAY_NEED_PREFIX = /NaN|Infinity|(?:^|[\s:,[-])\d{16}/;
const QUOTE_OR_SPECIAL_NUMBER = /\\.|"|NaN|-?Infinity|(?<![\d.eE+-])-?[1-9]\d{15,}(?![\d.eE])/g;

export interface StringifyOptions {
  indent?: number;
  /** As `JSON.stringify` takes it. */
  replacer?: (this: Record<string, unknown>, key: string, value: unknown) => unknown;
  /** For readers that know only the standard: NaN, the infinities and bigints become strings. */
  strict?: boolean;
}

export function stringifyJson(value: unknown, { indent, replacer, strict }: StringifyOptions = {}): string {
  let prefix: string | undefined;
  function convert(this: Record<string, unknown>, key: string, given: unknown): unknown {
    const item = replacer ? replacer.call(this, key, given) : given;
    if (typeof item !== "bigint" && (typeof item !== "number" || Math.abs(item) <= Number.MAX_SAFE_INTEGER))
      return item;
    if (strict) return Number.isFinite(item) ? item : String(item);
    // Written out in digits, a large float would be read back as an integer.
    return (
      (prefix ??= crypto.randomUUID()) + (typeof item === "bigint" ? String(item) : item.toExponential())
    );
  }
  const text = JSON.stringify(value, convert, indent);
  return prefix ? text.replaceAll(new RegExp(`"${prefix}([^"]*)"`, "g"), "$1") : text;
}

/** Replaces each number outside a string that `JSON.parse` would refuse or round. */
function replaceSpecialNumbers(text: string, replace: (token: string) => string): string {
  let inString = false;
  return text.replaceAll(QUOTE_OR_SPECIAL_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    const isSpecial = !inString && /^-?[NI\d]/.test(token) && !Number.isSafeInteger(Number(token));
    return isSpecial ? replace(token) : token;
  });
}

/** An integer that a number cannot hold goes through `largeInteger`. */
export function parseJson(
  text: string,
  { largeInteger = BigInt as (digits: string) => unknown } = {},
): unknown {
  if (!MAY_NEED_PREFIX.test(text)) return JSON.parse(text);
  const prefix = crypto.randomUUID();
  const quoted = replaceSpecialNumbers(text, (token) => `"${prefix}${token}"`);
  if (quoted.length === text.length) return JSON.parse(text);
  try {
    return JSON.parse(quoted, (_key, value: unknown) => {
      if (typeof value !== "string" || !value.startsWith(prefix)) return value;
      const token = value.slice(prefix.length);
      return /\d/.test(token) ? largeInteger(token) : Number(token);
    });
  } catch (error) {
    // Fails again, but with a position that is true of `text`, and no prefix in the excerpt.
    JSON.parse(replaceSpecialNumbers(text, (token) => "0".padEnd(token.length)));
    throw error;
  }
}
