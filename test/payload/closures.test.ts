import { EventEmitter } from "node:events";
import { basename } from "node:path";
import { distance } from "fastest-levenshtein";
import { describe, expect, test } from "vitest";
import { pack } from "#lib/payload/index.js";
import { Layer, loadedIn, settings } from "./fixtures/layers.js";
import { elsewhere, runPacked } from "./helpers/elsewhere.mjs";

describe("functions", () => {
  test("keep their constants, helpers and imports, and run in another process", async () => {
    const unrelated = Promise.resolve();
    const sibling = () => unrelated;
    const isEven = (n) => n === 0 || isOdd(n - 1);
    const isOdd = (n) => n !== 0 && isEven(n - 1);
    const result = await elsewhere(() => [process.pid, isEven(10), basename("/a/b"), distance("ab", "b")]);
    expect(result).toEqual([expect.not.toBeOneOf([process.pid]), true, "b", 1]);
    await sibling();
  });

  test("of every syntax travel, with their names and properties", async () => {
    const key = "computed";
    const holder = {
      base: 2,
      method() {
        return this.base;
      },
      async *[key]() {
        yield this.base * 2;
      },
      get lazy() {
        return process.pid;
      },
    };
    const curried = Object.assign((a) => (b) => a + b, { arity: 2 });
    const made = curried(1);
    const result = await elsewhere(
      async (max) => [
        holder.method(),
        (await holder.computed().next()).value,
        holder.lazy === process.pid,
        [made(2), curried(2)(2), curried.arity, holder.computed.name],
        max === Math.max,
      ],
      Math.max,
    );
    expect(result).toEqual([2, 4, true, [3, 4, 2, "computed"], true]);
  });

  test("see a declaration's name as the variable that it is", async () => {
    function countdown(n) {
      return n === 0 ? "" : countdown(n - 1);
    }
    const plain = countdown;
    // oxlint-disable-next-line no-func-assign
    countdown = (n) => `${n}${plain(n)}`;
    expect(await elsewhere(() => countdown(3))).toBe("3210");
  });

  test("that are bound keep their receiver and arguments", async () => {
    class Base {
      greet(greeting, mark) {
        return `${greeting} ${this.name}${mark}`;
      }
    }
    class Loud extends Base {
      name = "rank";
      greet(...args) {
        return super.greet(...args).toUpperCase();
      }
    }
    const loud = new Loud();
    expect(await elsewhere(loud.greet.bind(loud, "hello"), "!")).toBe("HELLO RANK!");
  });

  test("may use `using`, import() and import.meta", async () => {
    const result = await elsewhere(async () => {
      const log = [];
      {
        using _ = { [Symbol.dispose]: () => log.push("disposed") };
        log.push((await import("./fixtures/layers.js")).loadedIn === process.pid);
      }
      return [...log, import.meta.url];
    });
    expect(result).toEqual([true, "disposed", import.meta.url]);
  });

  test("are a snapshot, which later changes leave alone", async () => {
    let epoch = 1;
    const data = new Uint8Array([1]);
    const packed = pack({ callable: () => [epoch, data[0]], args: [] });
    [epoch, data[0]] = [2, 2];
    expect(await runPacked(packed)).toEqual([1, 1]);
  });

  test("come back as results, with their state", async () => {
    const next = await elsewhere(() => {
      let count = 41;
      return () => `${basename("/x/y")}${++count}`;
    });
    expect([next(), next()]).toEqual(["y42", "y43"]);
  });
});

describe("variables", () => {
  test("that one function assigns are seen by the others", async () => {
    let count = 1;
    let format = String;
    const change = () => ({ count = 0, format } = { count: count + 1, format: (value) => `#${value}` });
    const read = () => ({ count, text: format(count) });
    expect(await elsewhere(() => [read(), change() && read()])).toEqual([
      { count: 1, text: "1" },
      { count: 2, text: "#2" },
    ]);
    expect(count).toBe(1);
  });

  test("of separate calls stay separate, even when equal", async () => {
    const counter =
      (count = 0) =>
      () =>
        ++count;
    const [a, b] = [counter(), counter()];
    expect(await elsewhere(() => [a(), a(), b()])).toEqual([1, 2, 1]);
  });

  test("are shared within each call, and refused where calls cannot be told apart", async () => {
    const account = (balance) => ({ add: () => ++balance, read: () => balance });
    const use = (a, b) => [a.add(), a.read(), b.read()];
    expect(await elsewhere(use, account(1), account(5))).toEqual([2, 2, 5]);
    expect(() => elsewhere(use, account(1), account(1))).toThrow(
      /args\[0\]\.add → balance\. .*Keep it in an object/,
    );
  });

  test("are shared by closures of one inner function", async () => {
    let issued = 0;
    const makeIssuer = () => () => ++issued;
    const [a, b] = [makeIssuer(), makeIssuer()];
    expect(await elsewhere(() => [a(), b()])).toEqual([1, 2]);
  });
});

describe("classes", () => {
  test("keep their static state, and their initialisers do not run again", async () => {
    const key = Symbol("key");
    class Registry {
      static madeIn = process.pid;
      static #count = 0;
      static #first = new Registry();
      static {
        this.blockRanIn = process.pid;
      }
      static next() {
        return [++Registry.#count, Registry.#first[key]()];
      }
      [key]() {
        return "keyed";
      }
    }
    Registry.next();
    const result = await elsewhere(() => [Registry.madeIn, Registry.blockRanIn, ...Registry.next()]);
    expect(result).toEqual([process.pid, process.pid, 2, "keyed"]);
  });

  test("may be mixed in, patched, old-style or have private fields", async () => {
    const Tagged = (Base, tag) =>
      class extends Base {
        #tag = tag;
        tag() {
          return this.#tag;
        }
        replaced() {}
      };
    function Old() {
      this.age = 9;
    }
    Old.prototype.older = function () {
      return this.age + 1;
    };
    class Mixed extends Tagged(Old, "t") {}
    Object.getPrototypeOf(Mixed).prototype.replaced = () => "patched";
    const result = await elsewhere(
      (old) => [new Mixed().tag(), new Mixed().replaced(), old.older(), old instanceof Old],
      new Old(),
    );
    expect(result).toEqual(["t", "patched", 10, true]);
  });

  test("may extend JavaScript's own and EventEmitter", async () => {
    class Tally extends Map {
      total() {
        return [...this.values()].reduce((a, b) => a + b);
      }
    }
    class Bell extends EventEmitter {}
    const bell = new Bell().on("ring", (log) => log.push("rang"));
    const use = (tally, log) => bell.emit("ring", log) && [tally.total(), ...log];
    expect(await elsewhere(use, new Tally(Object.entries({ a: 1, b: 2 })), [])).toEqual([3, "rang"]);
  });

  test("come back as the driver's own, errors too", async () => {
    class Diverged extends RangeError {
      step = 7;
    }
    class Wide extends Layer {}
    const [wide, layer] = await elsewhere(() => [new Wide(8), new Layer(2)]);
    expect([wide.constructor, layer.constructor, wide.describe()]).toEqual([Wide, Layer, "width 8"]);

    const error = await elsewhere(() => Promise.reject(new Diverged("nan", { cause: 1n }))).catch(
      (error) => error,
    );
    expect(error).toBeInstanceOf(Diverged);
    expect(error).toMatchObject({
      message: "nan",
      step: 7,
      cause: 1n,
      stack: expect.stringContaining("closures.test.ts"),
    });
  });

  test("of errors are left behind where they could not be rebuilt, and the error is kept", async () => {
    class Coded extends RangeError {
      #code = "E_NAN";
      get code() {
        return this.#code;
      }
    }
    const error = await elsewhere(() => new Coded("diverged"));
    expect([error.constructor, error.message, error.code]).toEqual([RangeError, "diverged", "E_NAN"]);
  });

  test("come back though what they capture no longer could", async () => {
    const state = {};
    class Reader {
      read() {
        return state.pending;
      }
    }
    const result = await elsewhere(
      () => Object.assign(state, { pending: Promise.resolve() }) && new Reader(),
    );
    expect(result).toBeInstanceOf(Reader);
  });

  test("that a rank defines come back by value", async () => {
    const point = await elsewhere(() => {
      class Point {
        x = 3;
        twice() {
          return 2 * this.x;
        }
      }
      return new Point();
    });
    expect(point.twice()).toBe(6);
  });
});

describe("the user's modules", () => {
  test("start fresh, while their data as an argument goes as it is now", async () => {
    settings.lr = 0.5;
    const use = (given, layer) => [loadedIn === process.pid, settings.lr, given.lr, layer instanceof Layer];
    expect(await elsewhere(use, settings, new Layer(1))).toEqual([true, 0.1, 0.5, true]);
  });

  test("do not stand in for a function that was only put into one of their objects", async () => {
    const hook = () => "called";
    Object.assign(settings, { hook });
    expect(await elsewhere(() => hook())).toBe("called");
  });

  test("are listed only when used", () => {
    expect(pack({ callable: () => basename(".") })).toMatchObject({ localFiles: [] });
    expect(pack({ callable: () => Layer })).toMatchObject({
      localFiles: [`${import.meta.dirname}/fixtures/layers.ts`],
    });
  });
});
