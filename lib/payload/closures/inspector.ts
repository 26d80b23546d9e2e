import type { Debugger, Runtime, Session } from "node:inspector";
import { ownRequire } from "../../support/system/package.js";

/** A copy of the variables of one scope, innermost first in a chain. */
export interface LiveScope {
  description: string;
  object: Record<string, unknown>;
}

export interface Internals {
  /** Absent from a native or bound function. */
  location?: Debugger.Location;
  scopes: LiveScope[];
  bound?: { target: Function; receiver: unknown; args: unknown[] };
  privateFields: [name: string, value: unknown][];
}

export type ScriptInfo = Debugger.ScriptParsedEventDataType;

interface Properties extends Runtime.GetPropertiesReturnType {
  privateProperties?: { name: string; value?: Runtime.RemoteObject }[];
}

const BRIDGE_KEY = "torch-distributor.inspector";

/** Reads what JavaScript hides about a function. The session is in this thread: it answers at once, and opens no port. */
export class Inspector implements Disposable {
  readonly #session: Session;
  /** Values cross between the protocol's object ids and this code through here. */
  readonly #bridge: { value?: unknown } = {};
  readonly #bridgeId: string | undefined;
  #scripts: Map<string, ScriptInfo> | undefined;

  constructor() {
    const { Session } = ownRequire("node:inspector") as typeof import("node:inspector");
    this.#session = new Session();
    this.#session.connect();
    Reflect.set(globalThis, BRIDGE_KEY, this.#bridge);
    try {
      const expression = `globalThis["${BRIDGE_KEY}"]`;
      this.#bridgeId = this.#post<Runtime.EvaluateReturnType>("Runtime.evaluate", {
        expression,
      }).result.objectId;
    } finally {
      Reflect.deleteProperty(globalThis, BRIDGE_KEY);
    }
  }

  internalsOf(callable: Function): Internals {
    this.#bridge.value = callable;
    const { objectId } = this.#callOnBridge("function () { return this.value; }");
    const found = this.#post<Properties>("Runtime.getProperties", { objectId, ownProperties: true });
    const slot = (name: string) =>
      found.internalProperties?.find((property) => property.name === name)?.value;
    const target = this.#fetch(slot("[[TargetFunction]]")) as Function | undefined;
    return {
      location: slot("[[FunctionLocation]]")?.value as Debugger.Location | undefined,
      scopes: Array.from((this.#fetch(slot("[[Scopes]]")) ?? []) as ArrayLike<LiveScope>),
      bound: target && {
        target,
        receiver: this.#fetch(slot("[[BoundThis]]")),
        args: Array.from(this.#fetch(slot("[[BoundArgs]]")) as ArrayLike<unknown>),
      },
      privateFields: (found.privateProperties ?? []).map(({ name, value }) => [name, this.#fetch(value)]),
    };
  }

  scriptInfo(scriptId: string): ScriptInfo | undefined {
    return this.scripts.get(scriptId);
  }

  /** Every script that V8 still holds, by its id. */
  get scripts(): Map<string, ScriptInfo> {
    if (!this.#scripts) {
      const scripts = (this.#scripts = new Map());
      this.#session.on("Debugger.scriptParsed", ({ params }) => scripts.set(params.scriptId, params));
      this.#post("Debugger.enable");
      this.#post("Debugger.setSkipAllPauses", { skip: true });
    }
    return this.#scripts;
  }

  /** The text as it was run, after any compiler. */
  sourceOf({ scriptId }: ScriptInfo): string {
    return this.#post<Debugger.GetScriptSourceReturnType>("Debugger.getScriptSource", { scriptId })
      .scriptSource;
  }

  [Symbol.dispose](): void {
    this.#session.disconnect();
  }

  #fetch(remote: Runtime.RemoteObject | undefined): unknown {
    if (!remote) return undefined;
    const { objectId, unserializableValue } = remote;
    this.#callOnBridge("function (value) { this.value = value; }", [
      { objectId, unserializableValue, value: remote.value as unknown },
    ]);
    return this.#bridge.value;
  }

  #callOnBridge(functionDeclaration: string, args: Runtime.CallArgument[] = []): Runtime.RemoteObject {
    const call = { objectId: this.#bridgeId, functionDeclaration, arguments: args };
    return this.#post<Runtime.CallFunctionOnReturnType>("Runtime.callFunctionOn", call).result;
  }

  #post<Result>(method: string, params: object = {}): Result {
    let reply: { error: Error | null; result?: object } | undefined;
    this.#session.post(method, params, (error, result) => (reply = { error, result }));
    if (!reply?.result)
      throw new Error(`Node's inspector did not answer ${method}.`, { cause: reply?.error });
    return reply.result as Result;
  }
}
