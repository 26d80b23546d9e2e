"""Usage: ray_class_experiment.py FOLDER. Ray Tune trains a class Trainable in FOLDER, once plainly and
once under population based training, and writes what its own results say to answers.json."""

import json
import sys
from pathlib import Path

import ray
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining


class Climber(tune.Trainable):
    def step(self):
        if self.config.get("fails") and self.iteration == 3:
            try:
                raise KeyError("label")
            except KeyError as cause:
                raise ValueError("no label in the batch\nhint: look at the split\n\nsorry") from cause
        return {"score": self.config["lr"] * (self.iteration + 1), "used_lr": self.config["lr"]}

    def save_checkpoint(self, folder):
        Path(folder, "iteration").write_text(str(self.iteration))

    def load_checkpoint(self, folder):
        pass

    def reset_config(self, config):
        return True


def run(name, space, checkpoints=None, scheduler=None):
    grid = tune.Tuner(
        Climber,
        param_space=space,
        tune_config=tune.TuneConfig(metric="score", mode="max", scheduler=scheduler, reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=folder,
            name=name,
            verbose=0,
            stop={"training_iteration": 5},
            checkpoint_config=checkpoints,
        ),
    ).fit()
    return [
        {
            "checkpoint": result.checkpoint and result.checkpoint.path,
            "checkpoints": [kept.path for kept, _ in result.best_checkpoints],
        }
        for result in grid
    ]


folder = sys.argv[1]
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
answers = run(
    "plain",
    {"lr": 0.5, "fails": tune.grid_search([False, True])},
    checkpoints=tune.CheckpointConfig(checkpoint_frequency=2, num_to_keep=2),
)
run(
    "population",
    {"lr": tune.grid_search([1.0, 0.01])},
    scheduler=PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=2,
        hyperparam_mutations={"lr": tune.uniform(0.1, 1)},
        synch=True,
    ),
)
Path(folder, "answers.json").write_text(json.dumps(answers))
