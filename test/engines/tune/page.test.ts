import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { findProgram } from "#lib/support/system/programs.js";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cli } from "../../helpers/sandbox.js";
import { losses, storeSweep } from "../../tune/helpers/stored.js";
import { requires } from "../helpers/python.js";

const executablePath = findProgram("chromium");
const MARKUP = `</td></script><img src="x" onerror="document.title='run'">&amp;`;
const long = Array.from({ length: 20_000 }, (_, step) => (step === 12_345 ? 50 : 9));

requires(executablePath !== undefined, "Chromium")("the page of a sweep", () => {
  const [requests, complaints] = [[], []];
  let folder, browser, page;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "page-"));
    const trials = [
      {
        reports: [...losses(12, 11).reports, { eval: { loss: 10 }, done: true }],
        config: { lr: 0.1, [MARKUP]: MARKUP },
      },
      { ...losses(5, NaN), config: { lr: 0.001, [MARKUP]: "b" }, error: MARKUP },
      { ...losses(8, 4, 2), config: { lr: 0.01, [MARKUP]: "c" } },
      { ...losses(...long), config: { lr: 1e-5, [MARKUP]: "d" } },
    ];
    await storeSweep(join(folder, "sweep"), trials, { metric: "eval/loss", mode: "min" });
    execFileSync(process.execPath, [cli, "results", "sweep", "--html", "page.html"], {
      cwd: folder,
      stdio: "pipe",
    });

    const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"];
    browser = await chromium.launch({ executablePath, args });
    page = await browser.newPage();
    page.setDefaultTimeout(100_000);
    page.on("request", (request) => requests.push(request.url()));
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.message));
    await page.goto(pathToFileURL(join(folder, "page.html")).href);
  }, 300_000);

  afterAll(async () => {
    await browser?.close();
    rmSync(folder, { recursive: true });
  });

  const order = () => page.locator("tbody td:first-child").allTextContents();
  const chart = (label) => page.getByRole("img", { name: label, exact: true });

  test("needs nothing else, and users' text stays text", async () => {
    expect([requests.length, complaints, await page.title(), await page.locator("img").count()]).toEqual([
      1,
      [],
      "sweep",
      0,
    ]);
    expect(await page.locator("th").allTextContents()).toContain(MARKUP);
    expect(await page.locator("td").allTextContents()).toContain(MARKUP);
    expect(await page.locator("summary").textContent()).toBe(`t1: ${MARKUP}`);
  });

  test("draws each trial's curve, and a long one without its bulk but with its spike", async () => {
    const curves = chart("eval/loss by training_iteration");
    expect(await curves.locator("polyline").count()).toBe(4);
    const heightOf = (trial) =>
      curves.locator(`[data-trial="${trial}"] polyline`).evaluate((line) => line.getBBox().height);
    expect((await heightOf(3)) / (await heightOf(2))).toBeCloseTo((50 - 9) / (8 - 2), 1);
    expect(readFileSync(join(folder, "page.html")).length).toBeLessThan(50_000);
  });

  test("plots a parameter against the score, on a log scale where it spans decades", async () => {
    const dots = chart("eval/loss (last) by lr").locator("g");
    const places = await dots.evaluateAll((marks) =>
      Object.fromEntries(
        marks.map((mark) => [
          mark.dataset.trial,
          ["cx", "cy"].map((name) => Number(mark.lastChild.getAttribute(name))),
        ]),
      ),
    );
    expect(Object.keys(places)).toEqual(["0", "2", "3"]);
    expect((places[2][0] - places[3][0]) / (places[0][0] - places[3][0])).toBeCloseTo(3 / 4);
    expect((places[2][1] - places[3][1]) / (places[2][1] - places[0][1])).toBeCloseTo(7 / 8);
  });

  test("offers a log scale, whose ticks cover the data, and marks the trial that was stopped early", async () => {
    const figure = page.locator("figure").first();
    const ticks = () => figure.locator("text.y:visible").allTextContents();
    expect(await ticks()).toEqual(["0", "10", "20", "30", "40", "50"]);
    await figure.getByLabel("log scale").check();
    expect(await ticks()).toEqual(["2", "5", "10", "20", "50"]);
    expect(await page.locator("figcaption").allTextContents()).toContain("lr against eval/loss (last)");
    expect(await page.locator("tr.stopped").allInnerTexts()).toEqual([
      expect.stringMatching(/^t0\s+STOPPED EARLY/),
    ]);
    await expect
      .poll(() =>
        figure.locator(".log .stopped polyline").evaluate((line) => getComputedStyle(line).strokeDasharray),
      )
      .not.toBe("none");
  });

  test("sorts by a column as numbers, with NaN last either way", async () => {
    const header = page.getByRole("button", { name: "eval/loss" });
    await header.click();
    expect(await order()).toEqual(["t2", "t3", "t0", "t1"]);
    await header.press("Enter");
    expect(await order()).toEqual(["t0", "t3", "t2", "t1"]);
  });

  test("marks the best trial, and picks out a row's marks under the pointer", async () => {
    expect(await page.locator("tr.best td").first().textContent()).toBe("t2");
    await page.locator('tr[data-trial="0"]').hover();
    expect(
      await page.locator("g.picked:visible").evaluateAll((marks) => marks.map((mark) => mark.dataset.trial)),
    ).toEqual(["0", "0", "0"]);
  });
});
