// Hooks take effect by a `forward` on the module itself, which hides its class's. So a module without any pays nothing,
// and since both are ordinary fields, a module with hooks is copied and sent as any other.

import { checkType } from "../../support/validation/arguments.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { type HookHandle, hookHandle } from "../autograd/tensor-hooks.js";
import { callSynchronous } from "../synchronous.js";
import { isTensor } from "../tensor.js";

type Forward = (...inputs: unknown[]) => unknown;
type Hook = (module: never, inputs: never, output: never) => unknown;

/** Runs around a module's forward pass and its hooks, also when that throws. */
export type ForwardWrapper = <Output>(forward: () => Output) => Output;

interface Hooks {
  pre: Hook[];
  post: Hook[];
  wrapper?: ForwardWrapper;
  /** The `forward` that was a field already. */
  own?: Forward;
}

interface Hooked {
  forward: Forward;
  _hooks?: Hooks;
}

/** An arrow function returns whatever it computed last, such as what push() or set() gave. */
function replaces(result: unknown, original: unknown): boolean {
  if (result === undefined || result === null) return false;
  if (isTensor(original) && isTensor(result) && original.requiresGrad && !result.requiresGrad)
    warnOnce(
      "A forward hook returned a tensor that needs no gradient in place of one that does, so no gradient will pass " +
        "that module. To only look at a value, put braces around the hook's body.",
    );
  if (result instanceof Map || result instanceof Set) return original?.constructor === result.constructor;
  return typeof result === "object" || typeof result === typeof original;
}

function runHooks(module: Hooked, { pre, post, own }: Hooks, inputs: unknown[]): unknown {
  const call = (hook: Hook, output?: unknown) =>
    callSynchronous("A hook", () => hook(module as never, inputs as never, output as never));
  for (const hook of pre) {
    const result = call(hook);
    if (Array.isArray(result)) inputs = result;
    else if (replaces(result, inputs[0])) inputs = [result, ...inputs.slice(1)];
  }
  let output = (own ?? (Object.getPrototypeOf(module) as Hooked).forward).apply(module, inputs);
  for (const hook of post) {
    const result = call(hook, output);
    if (replaces(result, output)) output = result;
  }
  return output;
}

export function forwardWithHooks(this: Hooked, ...inputs: unknown[]): unknown {
  const hooks = this._hooks!;
  return hooks.wrapper ? hooks.wrapper(() => runHooks(this, hooks, inputs)) : runHooks(this, hooks, inputs);
}

function hooksOf(module: object): Hooks {
  const hooked = module as Hooked;
  if (hooked._hooks) return hooked._hooks;
  hooked._hooks = { pre: [], post: [], own: Object.hasOwn(module, "forward") ? hooked.forward : undefined };
  hooked.forward = forwardWithHooks;
  return hooked._hooks;
}

export function addHook(module: object, when: "pre" | "post", hook: Hook): HookHandle {
  checkType("the hook", hook, "function");
  const hooks = hooksOf(module);
  // New arrays each time, so that a hook may remove itself while they are gone through.
  hooks[when] = [...hooks[when], hook];
  let isRemoved = false;
  return hookHandle(() => {
    if (!isRemoved) hooks[when] = hooks[when].toSpliced(hooks[when].lastIndexOf(hook), 1);
    isRemoved = true;
  });
}

export function setForwardWrapper(module: object, wrapper: ForwardWrapper): void {
  hooksOf(module).wrapper = wrapper;
}

export const forwardWrapperOf = (module: object): ForwardWrapper | undefined =>
  (module as Hooked)._hooks?.wrapper;
