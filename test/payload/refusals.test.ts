import { createHash } from "node:crypto";
import { readFile } from "node:fs";
import { Server, Socket } from "node:net";
import { PassThrough } from "node:stream";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { pack } from "#lib/payload/index.js";

class Vault {
  #secret = 1;
  reveal() {
    return this.#secret;
  }
}

class Stepper {
  step = () => this;
}

const field = "field";
class Computed {
  [field] = 1;
}

test("the error gives what it is, the chain of variables to it, and what to do", () => {
  const config = { "data sources": [new Map([["main", { socket: new Socket() }]])] };
  const connect = () => config;
  expect(() => pack({ train: () => connect() })).toThrow(
    new TypeError(
      "Cannot send a Socket to another process. " +
        `It is reached through train → connect → config["data sources"][0].get('main').socket. ` +
        "Open it inside the callable, and send only its path or address.",
    ),
  );
});

test("the chain runs through an argument's function", () => {
  const lock = Promise.resolve();
  expect(() => pack({ cfg: { hooks: [() => lock] } })).toThrow("through cfg.hooks[0] → lock. Await it first");
});

test("a long chain is shortened", () => {
  let list: object = Promise.resolve();
  for (let i = 0; i < 1000; i++) list = { next: list };
  expect(() => pack({ list })).toThrow(/through list(\.next){11} … (\.next){12}\. /);
});

test.each([
  ["a Server", new Server(), "Open it inside"],
  ["a PassThrough", new PassThrough(), "Create it inside"],
  ["a Timeout", setTimeout(() => {}, 0), "Create it inside"],
  ["a Hash", createHash("sha256"), "Create it inside"],
  ["a WeakMap", new WeakMap(), "Use a Map"],
  ["an AbortSignal", new AbortController().signal, '"signal" option'],
  ["a NumberFormat", new Intl.NumberFormat(), "Create it inside"],
  ["a Proxy", new Proxy({}, {}), "Send its target"],
  ["a running iterator", (function* () {})(), "in an array"],
  ["a running iterator", [1].values(), "in an array"],
  ["a Vault, which has the private member #secret,", new Vault(), "Make #secret an ordinary member"],
  ["the function step, which uses the `this`", new Stepper(), "const self = this"],
  ["a class with the computed field [field]", Computed, "Assign that field in the constructor"],
  ["the function readFile, which Node or an addon made,", promisify(readFile), "Create it inside"],
])("refuses %s", (what, value, advice) => {
  const attempt = () => pack({ train: () => value });
  expect(attempt).toThrow(TypeError);
  expect(attempt).toThrow(`Cannot send ${what}`);
  expect(attempt).toThrow("through train → value");
  expect(attempt).toThrow(advice);
});

test("packing leaves no global behind, and calls no getter", () => {
  const before = Reflect.ownKeys(globalThis);
  const touchy = {
    get value() {
      throw new Error("read");
    },
  };
  pack({ train: () => touchy });
  expect(Reflect.ownKeys(globalThis)).toEqual(before);
});
