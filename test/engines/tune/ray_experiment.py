"""Usage: ray_experiment.py FOLDER OUR_TRIAL. Ray Tune writes an experiment in FOLDER, and answers.json."""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

import ray
from ray import tune
from ray.tune.schedulers.async_hyperband import _Bracket

NAN, INF = math.nan, math.inf
SCOPES = ["last", "all", "avg", "last-5-avg", "last-10-avg"]

# Each scope has a winner of its own, and two of the trials tie.
CURVES = {
    "diverges": [4, 5, NAN],
    "best last": [5] * 11 + [9],
    "ties with it": [5] * 11 + [9],
    "spike": [5, 20, -20] + [5] * 9,
    "good start": [19, 19] + [4.5] * 10,
    "good finish": [1] * 7 + [8] * 5,
    "good middle": [0, 0] + [9.5] * 5 + [4] * 5,
    "infinite": [5, -INF, INF],
    "fails late": [6, 6, 6, 3],
    "fails at once": [],
    "nan fault": [5, NAN, 5.5],
}


def train(config):
    name = config["curve"]
    for step, value in enumerate(CURVES[name]):
        metrics = {"eval": {"score": value, "negated": -value}, "flag": value > 8, "note": 'NaN "é",\n'}
        if step % 3 == 0:
            metrics["sparse"] = value + step
        metrics["fault"] = [9, NAN, 1][step] if name == "nan fault" else 2
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "step").write_text(str(step))
            tune.report(metrics, checkpoint=tune.Checkpoint(folder) if name == "spike" and step < 4 else None)
    if name.startswith("fails"):
        raise ValueError(f"it {name}")


def best(grid, **query):
    try:
        return {**query, "winner": grid.get_best_result(**query).config["curve"]}
    except RuntimeError:
        return {**query, "winner": None}


def rows(grid, **query):
    return {**query, "rows": grid.get_dataframe(**query).to_dict("records")}


def halving(seed, max_t, grace_period, reduction_factor):
    """What one of Ray's brackets decides of reports that come in a random order."""
    rng, bracket = random.Random(seed), _Bracket(grace_period, max_t, reduction_factor, 0)
    times, reports = dict.fromkeys(range(60), 0), []
    while times:
        trial = rng.choice(list(times))
        time = times[trial] = times[trial] + rng.choice([1, 1, 1, 3])
        score = rng.choice([NAN, rng.randrange(5), rng.random() * 4, rng.random() * 4])
        handle = type("Trial", (), {"trial_id": trial, "status": "RUNNING"})
        stops = time >= max_t or bracket.on_result(handle, time, score) == "STOP"
        reports.append({"trial": trial, "time": time, "score": score, "stops": bool(stops)})
        if stops:
            del times[trial]
    options = {"maxT": max_t, "gracePeriod": grace_period, "reductionFactor": reduction_factor}
    return {"options": options, "reports": reports}


def read_trial(path):
    result = tune.Result.from_path(path)
    losses = result.metrics_dataframe["eval/loss"].tolist()
    return {"losses": losses, "config": result.config, "checkpoint": result.checkpoint.path}


folder, our_trial = sys.argv[1:]
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
grid = tune.Tuner(
    train,
    param_space={
        "curve": tune.grid_search(list(CURVES)),
        "model": {"lr": tune.loguniform(1e-4, 1), "clip": INF},
    },
    tune_config=tune.TuneConfig(reuse_actors=True),
    run_config=tune.RunConfig(storage_path=folder, name="experiment", verbose=0),
).fit()

answers = {
    "trials": [
        {
            "config": result.config,
            "path": result.path,
            "checkpoint": result.checkpoint and result.checkpoint.path,
            "checkpoints": [checkpoint.path for checkpoint, _ in result.best_checkpoints],
            "bestCheckpoint": result.checkpoint and result.get_best_checkpoint("eval/score", "max").path,
            "failed": result.error is not None,
        }
        for result in grid
    ],
    "numErrors": grid.num_errors,
    "numTerminated": grid.num_terminated,
    "best": [
        best(grid, metric=metric, mode=mode, scope=scope, filter_nan_and_inf=filtered)
        for metric in ["eval/score", "eval/negated", "sparse", "flag", "note", "fault", "training_iteration"]
        for mode in ["min", "max"]
        for scope in SCOPES
        for filtered in [True, False]
    ],
    "frames": [
        rows(grid),
        rows(grid, filter_metric="eval/score"),
        *(
            rows(grid, filter_metric=metric, filter_mode=mode)
            for metric in ["eval/score", "sparse", "absent"]
            for mode in ["min", "max"]
        ),
    ],
    "ours": read_trial(our_trial),
    "halving": [halving(0, 100, 1, 4), halving(1, 20, 2, 2), halving(2, 30, 1, 2.5)],
}
Path(folder, "answers.json").write_text(json.dumps(answers))
