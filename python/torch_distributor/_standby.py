"""What `standbyRanks` does inside Python. lib/jobs/agent/standbys.ts is the other side.

A rank tells its agent how it imports PyTorch. The agent then starts the rank's command again, as a standby.
That imports PyTorch in the same way, and waits before the script's first line until a restart makes it a
rank.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
from collections.abc import Mapping
from typing import Any, TypedDict

from . import _ask_agent

_STANDBY_VARIABLE = "TORCH_DISTRIBUTOR_STANDBY"
# DDP and the optimizers import the second, which takes as long as the first. Other libraries cannot be
# imported ahead: some, such as Lightning, read RANK as they load, and that may differ after a restart.
_MODULES = ("torch", "torch._dynamo")


class _Import(TypedDict):
    """The state in which a module was imported. `env` has the script's changes; None removes a variable."""

    cwd: str
    path: list[str]
    env: dict[str, str | None]


def stand_by() -> None:
    """Returns once this process has become a rank."""
    imports: dict[str, _Import] = json.loads(
        _ask_agent({"type": "get-imports", "pid": os.getpid()})["imports"]
    )
    try:
        for module, state in imports.items():
            _import_in(state, module)
    except Exception as error:
        _ask_agent(
            {"type": "standing-by", "pid": os.getpid(), "obstacle": f"{type(error).__name__}: {error}"}
        )
        raise
    reply: Mapping[str, Any] = _ask_agent({"type": "standing-by", "pid": os.getpid()})
    _change_environment(reply["env"])
    if os.environ.pop(_STANDBY_VARIABLE, None):
        _ask_for_standby(imports)
        watch_imports(imports)


def watch_imports(imports: dict[str, _Import] | None = None) -> None:
    sys.meta_path.insert(0, _ImportWatcher(imports or {}))


def _change_environment(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _import_in(state: _Import, module: str) -> None:
    """Afterwards the script's changes are undone, since it will make them again. The import's own stay."""
    earlier_cwd, earlier_path = os.getcwd(), list(sys.path)
    earlier_env = {name: os.environ.get(name) for name in state["env"]}
    os.chdir(state["cwd"])
    sys.path[:] = state["path"]
    _change_environment(state["env"])
    importlib.import_module(module)
    _change_environment(earlier_env)
    sys.path[:] = earlier_path + [folder for folder in sys.path if folder not in state["path"]]
    os.chdir(earlier_cwd)
    # It remembers where relative folders were, and which were missing. The script may yet make those.
    sys.path_importer_cache.clear()


def _ask_for_standby(imports: dict[str, _Import]) -> None:
    _ask_agent({"type": "wants-standby", "pid": os.getpid(), "imports": json.dumps(imports)})


class _ImportWatcher:
    """Python asks each finder on sys.meta_path for a module before importing it. This one finds nothing."""

    def __init__(self, imports: dict[str, _Import]) -> None:
        self._imports = imports
        self._first_env = dict(os.environ)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname in _MODULES:
            # An import must not fail for the sake of a standby.
            with contextlib.suppress(Exception):
                self._imports[fullname] = self._current_state()
                _ask_for_standby(self._imports)

    def _current_state(self) -> _Import:
        names = {*os.environ, *self._first_env}
        changed = (name for name in names if os.environ.get(name) != self._first_env.get(name))
        return {
            "cwd": os.getcwd(),
            "path": [folder for folder in sys.path if isinstance(folder, str)],
            "env": {name: os.environ.get(name) for name in changed},
        }
