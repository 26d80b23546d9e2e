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

# DDP and the optimizers import the second, which takes as long as the first. Other libraries cannot be
# imported ahead: some, such as Lightning, read RANK as they load, and that may differ after a restart.
_MODULES = ("torch", "torch._dynamo")


class _Import(TypedDict):
    """The state in which a module was imported. `env` has the script's changes; None removes a variable."""

    path: list[str]
    env: dict[str, str | None]


def start(imports_json: str) -> None:
    """In a rank there are no imports yet. In a standby, this returns once it has become a rank."""
    imports: dict[str, _Import] = json.loads(imports_json)
    if imports:
        for module, state in imports.items():
            _import_in(state, module)
        reply: Mapping[str, Any] = _ask_agent({"type": "standing-by", "pid": os.getpid()})
        _change_environment(reply["env"])
        _ask_for_standby(imports)
    sys.meta_path.insert(0, _ImportWatcher(imports))


def _change_environment(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _import_in(state: _Import, module: str) -> None:
    """Afterwards the script's changes are undone, since it will make them again. The import's own stay."""
    earlier_path = list(sys.path)
    earlier_env = {name: os.environ.get(name) for name in state["env"]}
    sys.path[:] = state["path"]
    _change_environment(state["env"])
    importlib.import_module(module)
    sys.path[:] = earlier_path + [folder for folder in sys.path if folder not in state["path"]]
    _change_environment(earlier_env)


def _ask_for_standby(imports: dict[str, _Import]) -> None:
    # An import must not fail for the sake of a standby.
    with contextlib.suppress(RuntimeError):
        _ask_agent({"type": "wants-standby", "pid": os.getpid(), "imports": json.dumps(imports)})


class _ImportWatcher:
    """Python asks each finder on sys.meta_path for a module before importing it. This one finds nothing."""

    def __init__(self, imports: dict[str, _Import]) -> None:
        self._imports = imports
        self._first_env = dict(os.environ)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname not in _MODULES:
            return
        names = {*os.environ, *self._first_env}
        changed = (name for name in names if os.environ.get(name) != self._first_env.get(name))
        self._imports[fullname] = {
            "path": [folder for folder in sys.path if isinstance(folder, str)],
            "env": {name: os.environ.get(name) for name in changed},
        }
        _ask_for_standby(self._imports)
