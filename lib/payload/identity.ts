// What this process has sent and received, so that a class which makes a round trip is still the same class.
import type { Interop, ModuleAddress } from "./format.js";

let classIds = new WeakMap<object, string>();
const sentClasses = new Map<string, WeakRef<object>>();
const forgetWhenCollected = new FinalizationRegistry<string>((id) => sentClasses.delete(id));

export function identifyClass(constructor: object): string {
  let id = classIds.get(constructor);
  if (id === undefined) {
    id = crypto.randomUUID();
    classIds.set(constructor, id);
    sentClasses.set(id, new WeakRef(constructor));
    forgetWhenCollected.register(constructor, id);
  }
  return id;
}

export function sentClass(id: string): object | undefined {
  return sentClasses.get(id)?.deref();
}

export function noteReceivedClass(constructor: object, id: string): void {
  classIds.set(constructor, id);
}

export function receivedClassId(constructor: object): string | undefined {
  const id = classIds.get(constructor);
  return id === undefined || sentClasses.has(id) ? undefined : id;
}

/** For a rank that goes on to another run. A class that it returned must come back as the driver has it now. */
export function forgetClasses(): void {
  classIds = new WeakMap();
  sentClasses.clear();
}

/** The exports of modules that can be loaded anywhere, so that their functions and classes go by reference. */
export const importableModules = new Map<unknown, { module: ModuleAddress; interop?: Interop }>();

/** Vite keeps its modules apart from Node's, where importing the same file would give other classes. */
export const viteModules = new Map<string, unknown>();

/** The files whose functions this process has rebuilt from their text. */
export const rebuiltFiles = new Set<string>();

/** Has the exports of one of our own modules, given by its path under lib/, go by reference. */
export function registerOwnModule(path: string, exports: object): void {
  importableModules.set(exports, { module: { own: path } });
}
