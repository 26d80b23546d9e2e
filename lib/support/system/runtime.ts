/** Bun and Deno both pose as Node, but a job's pipes and the reading of closures need the real one. */
export function requireNode(): void {
  const { bun, deno } = process.versions;
  if (!bun && !deno) return;
  throw new Error(
    `Launching a job needs Node, but this is ${bun ? `Bun ${bun}` : `Deno ${deno}`}. ` +
      'Run this script with "node", or with "npx tsx" if it is TypeScript.',
  );
}

/** The environment in which `process.execPath` runs a script. In an Electron app it would otherwise open the app. */
export function ownNodeEnvironment(): NodeJS.ProcessEnv {
  return { ...process.env, ...(process.versions.electron && { ELECTRON_RUN_AS_NODE: "1" }) };
}
