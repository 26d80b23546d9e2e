/**
 * What belongs to one run, in a rank whose process `reuseRanks` keeps for the next. Each module that has such state
 * says here how to reset it, so that the rank need not load any of them to ask. Other processes never reset.
 */
type Reset = () => unknown;

const afterEach: Reset[] = [];
/** Undefined in a process that is not kept. */
let afterThis: Reset[] | undefined;
let modulesLoading = 0;
let calledWhileLoading: string | undefined;

export function trackRunState(): void {
  afterThis = [];
}

export function afterEachRun(reset: Reset): void {
  afterEach.push(reset);
}

/**
 * For a `call` that reads or changes what belongs to the run. A module is evaluated once, so if its top level makes
 * that call, a later run would go without the change, or go on with this run's values.
 */
export function usesRunState(call: string, undo?: Reset): void {
  if (isLoadingModule()) calledWhileLoading ??= call;
  if (undo) afterThis?.push(undo);
}

export const isLoadingModule = (): boolean => modulesLoading > 0;

/** Until the result is disposed of, what runs is taken to be a module's top level. */
export function loadingModule(): Disposable {
  modulesLoading++;
  return { [Symbol.dispose]: () => (modulesLoading -= 1) };
}

/** The first call to `usesRunState` that a module's top level made. */
export const runStateUsedByModule = (): string | undefined => calledWhileLoading;

/** Undoes the run's changes, the latest first. */
export async function resetRunState(): Promise<void> {
  for (const reset of [...(afterThis?.splice(0).reverse() ?? []), ...afterEach]) await reset();
}
