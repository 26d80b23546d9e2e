"""Usage: ray_sweep.py FOLDER TRIALS new|reuse. Writes the time of fit() to FOLDER/times.json."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

# Ray has an environment of its own, where the type checker does not look.
ray, tune = import_module("ray"), import_module("ray.tune")
folder, trials, actors = sys.argv[1:]


def trivial(config: dict[str, int]) -> None:
    import_module("ray.tune").report({"score": config["x"]})


ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
ready = time.perf_counter()
grid = tune.Tuner(
    trivial,
    param_space={"x": tune.grid_search(list(range(int(trials))))},
    tune_config=tune.TuneConfig(max_concurrent_trials=2, reuse_actors=actors == "reuse"),
    run_config=tune.RunConfig(storage_path=folder, verbose=0),
).fit()
assert grid.num_terminated == int(trials)
times = {"fitMs": 1000 * (time.perf_counter() - ready)}
Path(folder, "times.json").write_text(json.dumps(times))
