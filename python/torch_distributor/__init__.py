"""What a Python rank can ask of torch-distributor, which puts this module on its path."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ._launchers import stated_place

__all__ = ["Context", "get_checkpoint", "get_context", "report"]

# The other side of these is lib/protocol/rank.ts and lib/protocol/metrics.ts.
_CONTEXT_VARIABLE = "TORCH_DISTRIBUTOR_CONTEXT"
_SOCKET_VARIABLE = "TORCH_DISTRIBUTOR_SOCKET"
_WORKSPACE_VARIABLE = "TORCH_DISTRIBUTOR_WORKSPACE"
_CONFIG_FILE = "config.json"
_MAX_METRICS_LENGTH = 16 * 2**20


@dataclass(frozen=True)
class Context:
    """A rank's place in its job."""

    rank: int
    local_rank: int
    world_size: int
    local_world_size: int
    node_rank: int
    restart_count: int
    device: str
    config: dict[str, Any] | None = field(default=None, hash=False)
    """What was given to start() as `config`. In a sweep, the trial's."""
    data_files: list[str] | None = field(default=None, hash=False)
    """With a Spark cluster's `dataFrame`, the Arrow files that hold this rank's rows."""


def get_context() -> Context:
    """This process's place in its job: ours, torchrun's, srun's or mpirun's. Otherwise it is alone."""
    workspace = os.environ.get(_WORKSPACE_VARIABLE)
    if not workspace or not os.path.exists(path := os.path.join(workspace, _CONFIG_FILE)):
        return _get_place()
    with open(path, encoding="utf-8") as file:
        return replace(_get_place(), config=json.loads(file.readline()))


def _place_in_job() -> dict[str, Any]:
    """What our own agent says, if one started this process."""
    place: dict[str, Any] = json.loads(os.environ.get(_CONTEXT_VARIABLE) or "{}")
    return place


def _get_place() -> Context:
    place = _place_in_job() or {
        **stated_place(),
        "restartCount": int(os.environ.get("TORCHELASTIC_RESTART_COUNT") or 0),
        "device": "cpu",
    }
    return Context(
        rank=place["rank"],
        local_rank=place["localRank"],
        world_size=place["worldSize"],
        local_world_size=place["localWorldSize"],
        node_rank=place["nodeRank"],
        restart_count=place["restartCount"],
        device=place["device"],
        data_files=place.get("dataFiles"),
    )


def report(
    metrics: Mapping[str, object], *, checkpoint: str | os.PathLike[str] | None = None, sharded: bool = False
) -> None:
    """Sends metrics to the driver, as a "report" event. Outside a job it does nothing.

    `checkpoint` is a folder to copy as the job's latest checkpoint, and may be reused as soon as the call
    returns. Only rank 0 may pass one, unless `sharded` is true: then every rank does, the checkpoint holds
    the files of all, and the call waits for the other ranks.
    """
    if not isinstance(metrics, Mapping):
        raise TypeError(f'Expected metrics to be a dict such as {{"loss": 0.25}}, but received {metrics!r}.')
    if not os.environ.get(_SOCKET_VARIABLE):
        return
    text = json.dumps(_encode("", metrics))
    if len(text) > _MAX_METRICS_LENGTH:
        raise ValueError("The metrics of one report are limited to 16 MiB. Put bulk data in a checkpoint.")
    request = {"type": "report", "rank": _place_in_job().get("rank", 0), "metrics": text}
    if checkpoint is not None:
        request["checkpoint"] = checkpoint and os.path.abspath(checkpoint)
        request["sharded"] = bool(sharded)
    _ask_agent(request)


def get_checkpoint() -> str | None:
    """The folder of the latest checkpoint, to read from, or None if there is none."""
    if not os.environ.get(_SOCKET_VARIABLE):
        return None
    return _ask_agent({"type": "get-checkpoint"}).get("checkpoint")


def _encode(key: str, value: Any) -> object:
    if hasattr(value, "tolist"):  # tensors, and NumPy's arrays and scalars
        value = value.tolist()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(name): _encode(str(name), item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_encode(key, item) for item in value]
    raise TypeError(
        f'The metric "{key}" cannot be reported. Use numbers, strings, booleans, tensors, '
        "and lists or dicts of those."
    )


def _ask_agent(request: Mapping[str, object]) -> dict[str, str]:
    # A connection for each request needs no lock, so threads, forks and signal handlers can all report.
    try:
        with socket.socket(socket.AF_UNIX) as agent, agent.makefile("rb") as replies:
            agent.settimeout(None)
            agent.connect(os.environ[_SOCKET_VARIABLE])
            agent.sendall(json.dumps(request).encode() + b"\n")
            reply: dict[str, str] = json.loads(replies.readline())
    except (OSError, ValueError) as error:
        raise RuntimeError(
            "This rank cannot reach the agent that started it. The job has probably ended."
        ) from error
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply
