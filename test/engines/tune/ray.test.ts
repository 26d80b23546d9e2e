import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseJson } from "#lib/support/records/json.js";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Rungs } from "#lib/tune/asha.js";
import { report } from "torch-distributor";
import { ASHAScheduler, ResultGrid, Tuner } from "torch-distributor/tune";
import { hasRay, runWithRay } from "../../../bench/tune/ray.js";
import { temporaryFolder } from "../../helpers/folders.js";
import { requires } from "../helpers/python.js";

requires(hasRay, "Ray")("an experiment that Ray Tune wrote", () => {
  let folder, grid, ray, ours;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "ray-experiment-"));
    const checkpoint = mkdtempSync(join(folder, "saved-"));
    const train = async () => {
      for (const loss of [NaN, 2, 0.5]) await report({ eval: { loss } }, { checkpoint });
    };
    [ours] = await new Tuner(train, { paramSpace: { lr: 0.1 }, storagePath: folder, verbose: false }).fit();
    await runWithRay(new URL("ray_experiment.py", import.meta.url), folder, ours.path);
    ray = parseJson(readFileSync(join(folder, "answers.json"), "utf8"));
    grid = await ResultGrid.load(join(folder, "experiment"));
  }, 600_000);
  afterAll(() => rmSync(folder, { recursive: true }));

  function winner({ metric, mode, scope, filter_nan_and_inf: filterNanAndInf }) {
    try {
      return grid.getBestResult({ metric, mode, scope, filterNanAndInf }).config.curve;
    } catch (error) {
      expect(error.message).toContain(`"${metric}"`);
      return null;
    }
  }

  test("has Ray's trials, statuses, errors and checkpoints", () => {
    const trials = [...grid].map((result) => ({
      config: result.config,
      path: result.path,
      checkpoint: result.checkpoint ?? null,
      checkpoints: result.bestCheckpoints.map(([path]) => path),
      bestCheckpoint: result.checkpoint
        ? result.getBestCheckpoint({ metric: "eval/score", mode: "max" })
        : null,
      failed: result.error !== undefined,
    }));
    expect(trials).toEqual(ray.trials);
    expect([grid.numErrors, grid.numTerminated]).toEqual([ray.numErrors, ray.numTerminated]);
    expect(grid.errors.map(String)).toEqual(["ValueError: it fails late", "ValueError: it fails at once"]);
  });

  // Under "all", a NaN makes Ray forget the values before it, and a last NaN becomes the trial's score.
  const meetsNanFault = ({ metric, mode, scope, filter_nan_and_inf }) =>
    scope === "all" &&
    (metric === "fault" ? mode === "max" : metric.startsWith("eval/") && !filter_nan_and_inf);

  test("has Ray's best trial in every scope and mode", () => {
    const queries = ray.best.filter((query) => !meetsNanFault(query));
    expect(queries.map((query) => ({ ...query, winner: winner(query) }))).toEqual(queries);
    const byScope = queries.filter(
      (query) => query.metric === "eval/score" && query.mode === "max" && query.filter_nan_and_inf,
    );
    expect(new Set(byScope.map((query) => query.winner)).size).toBe(5);
  });

  test("keeps the values that Ray forgets after a NaN", () => {
    const queries = ray.best.filter(meetsNanFault);
    expect(queries.map((query) => query.winner)).toEqual(Array(6).fill("diverges"));
    expect(queries.map(winner)).toEqual([...Array(4).fill("infinite"), "nan fault", "nan fault"]);
  });

  test("has Ray's rows", () => {
    // pandas has NaN for a value that is missing or None.
    const present = (row) =>
      Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null && !Number.isNaN(value)));
    for (const { filter_metric: filterMetric, filter_mode: filterMode, rows } of ray.frames) {
      expect(rows).toHaveLength(10);
      expect(grid.getDataframe({ filterMetric, filterMode }).map(present)).toEqual(rows.map(present));
    }
    expect(grid.getDataframe()[0]["eval/score"]).toBeNaN();
  });

  test("opens after a move, without its pickles and its list of trials", async () => {
    const moved = join(folder, "moved");
    cpSync(grid.experimentPath, moved, { recursive: true, filter: (path) => !path.endsWith(".pkl") });
    expect((await ResultGrid.load(moved)).getDataframe()).toEqual(grid.getDataframe());
    for (const name of readdirSync(moved)) if (name.startsWith("experiment_state")) rmSync(join(moved, name));
    const bare = await ResultGrid.load(moved);
    expect(bare.getDataframe()).toEqual(grid.getDataframe());
    expect(bare.errors.map(String)).toEqual(grid.errors.map(String));
  });

  test("Ray in turn reads a trial of ours", () => {
    expect(ray.ours).toMatchObject({ losses: [NaN, 2, 0.5], checkpoint: ours.checkpoint });
    expect(ray.ours.config).toEqual({ lr: 0.1 });
  });

  test("our ASHA stops the trials that Ray's does", () => {
    for (const { options, reports } of ray.halving) {
      const ladder = new Rungs(new ASHAScheduler(options), { metric: "score", mode: "max", seed: 0 });
      const decisions = reports.map(({ trial, time, score }) =>
        ladder.record(trial, { training_iteration: time, score }),
      );
      expect(decisions).toEqual(reports.map(({ stops }) => stops));
    }
  });
});

requires(hasRay, "Ray")("experiments of a class Trainable", () => {
  const folder = temporaryFolder("ray-classes-");
  beforeAll(() => runWithRay(new URL("ray_class_experiment.py", import.meta.url), folder), 600_000);

  test("have Ray's checkpoints, and the whole of a chained exception", async () => {
    const grid = await ResultGrid.load(join(folder, "plain"));
    const found = [...grid].map(({ checkpoint, bestCheckpoints }) => ({
      checkpoint,
      checkpoints: bestCheckpoints.map(([path]) => path),
    }));
    expect(found).toEqual(JSON.parse(readFileSync(join(folder, "answers.json"), "utf8")));
    expect(found.map(({ checkpoints }) => checkpoints.length)).toEqual([2, 1]);
    expect(grid.errors.map(String)).toEqual([
      "ValueError: no label in the batch\nhint: look at the split\n\nsorry",
    ]);
  });

  test("have in each row the config that it was trained with, under population based training", async () => {
    const grid = await ResultGrid.load(join(folder, "population"));
    const rows = [...grid.getDataframe(), ...grid.getDataframe({ filterMetric: "score", filterMode: "min" })];
    expect(rows.map((row) => row["config/lr"])).toEqual(rows.map((row) => row.used_lr));
    expect(rows[1].used_lr).not.toBe(rows[3].used_lr);
  });
});
