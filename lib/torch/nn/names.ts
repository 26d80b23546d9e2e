export type Named<Value> = [name: string, value: Value];

/**
 * The name that Python would give a camelCase field: `runningMean` is `running_mean`, `toQKV` is `to_qkv`.
 * Any other spelling, such as BERT's `LayerNorm` or `ln_1`, was chosen on purpose and stays.
 */
export function snakeCase(name: string): string {
  if (!/^[a-z][a-z\d]*[A-Z][a-zA-Z\d]*$/.test(name)) return name;
  return name.replaceAll(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, "_").toLowerCase();
}

export function join(path: string, key: string): string {
  return path === "" ? key : `${path}.${key}`;
}

export function distinct<Value>(entries: Named<Value>[]): Named<Value>[] {
  const seen = new Set<Value>();
  return entries.filter(([, value]) => !seen.has(value) && seen.add(value));
}

export function valuesOf<Value>(entries: Named<Value>[]): Value[] {
  return entries.map(([, value]) => value);
}
