import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { findProgram } from "#lib/support/system/programs.js";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { packageRoot } from "#lib/support/system/package.js";
import { requires } from "../engines/helpers/python.js";
import { Project, tarball } from "./helpers/project.js";

const app = new Project();
let compilerOutput: string;

beforeAll(async () => {
  const filter = (path: string) => !/\/(node_modules|out|package-lock\.json)$/.test(path);
  cpSync(join(packageRoot, "examples/electron"), app.folder, { recursive: true, filter });
  await app.install(`torch-distributor@${tarball}`);
  compilerOutput = await app.run(["npm", "run", "--silent", "build"]).catch((error) => error.message);
});

test("the example type-checks against Electron's types", () => {
  expect(compilerOutput).toBe("");
});

const executablePath = findProgram("chromium");

// Playwright's bindings stand in for Electron's IPC, between the example's own page and its own trainer.
requires(executablePath !== undefined, "Chromium")("the example's page", () => {
  const server = createServer((request, response) => {
    const name = { "/": "page.html", "/out/page.js": "out/page.js" }[request.url];
    if (!name) return response.writeHead(204).end();
    response.setHeader("content-type", name.endsWith(".js") ? "text/javascript" : "text/html");
    response.end(readFileSync(app.path(name)));
  });
  const complaints = [];
  let browser, page, trainer, steps;

  beforeAll(async () => {
    await once(server.listen(0, "127.0.0.1"), "listening");
    const args = [
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ];
    browser = await chromium.launch({ executablePath, args });
    page = await browser.newPage();
    page.setDefaultTimeout(120_000);
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.message));

    const { Trainer } = await import(pathToFileURL(app.path("out/trainer.js")).href);
    trainer = new Trainer((update) => void page.evaluate((each) => listener(each), update).catch(() => {}));
    await page.exposeFunction("start", () => void trainer.start(steps));
    await page.exposeFunction("cancel", () => trainer.cancel());
    await page.addInitScript(`window.training = {
      start: () => window.start(), cancel: () => window.cancel(), onUpdate: (given) => (window.listener = given) }`);
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
  });

  afterAll(async () => {
    trainer?.cancel();
    await browser?.close();
    server.close();
  });

  const press = (name: string) => page.getByRole("button", { name }).click();
  const heights = () => page.$eval("polyline", (curve) => Array.from(curve.points, ({ y }) => 320 - y));

  test("draws a falling loss while a job runs, and cancels it", async () => {
    steps = 1e9;
    await press("Start");
    await vi.waitFor(async () => expect((await heights()).length).toBeGreaterThan(5), { timeout: 120_000 });
    const [first, ...later] = await heights();
    expect(later.at(-1)).toBeLessThan(first);
    await press("Cancel");
    await page.getByText("Cancelled").waitFor();
  });

  test("starts afresh, and shows the result", async () => {
    steps = 101;
    await press("Start");
    await page.getByText(/Finished, with a loss of 0\.\d+/).waitFor();
    expect(await heights()).toHaveLength(3);
    expect(await page.getByRole("button", { name: "Cancel" }).isDisabled()).toBe(true);
    expect(complaints).toEqual([]);
  });
});
