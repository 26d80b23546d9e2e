export type Purpose = "test" | "bench" | "check" | "install";
type Variables = Record<string, string> | void;

/** An outside program that we need. Each file in scripts/engines/ exports one by default. */
export interface Engine {
  neededFor: Purpose[];
  /** Installs the program unless it is there, and gives the environment variables that lead to it. */
  provide(): Variables | Promise<Variables>;
}
