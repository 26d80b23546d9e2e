"""What `fastPython` does inside a Python rank. native/python/ is the other half."""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import torch

# The other side of these is lib/addon/python-environment.ts.
_NODE_VARIABLE = "TORCH_DISTRIBUTOR_FAST_PYTHON"
_FINDER = Path(__file__).parents[3] / "dist/addon/setup/find-for-python.js"


def install() -> None:
    """Called at the end of `import torch`, through the entry point in python/autoload/."""
    node = os.environ.get(_NODE_VARIABLE)
    if not node or hasattr(torch.ops.torch_distributor, "attach"):
        return
    try:
        start = _load_addon(node).torch_distributor_start
        start.restype = ctypes.c_char_p
        if failure := start():
            raise OSError(failure.decode())
    except OSError as error:
        # PyTorch would bury an Exception under its own, which says to switch all extensions off.
        raise SystemExit(str(error)) from None

    from .groups import patch_group_creation

    patch_group_creation()


def _load_addon(node: str) -> ctypes.CDLL:
    """Set-up's own code says which builds fit this PyTorch, since another could load and then crash."""
    env = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    found = subprocess.run(
        [node, _FINDER, Path(torch.__file__).parent],
        env={**env, "ELECTRON_RUN_AS_NODE": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if found.returncode != 0:
        raise OSError(found.stderr.strip())
    failures = []
    for path in json.loads(found.stdout):
        try:
            return ctypes.CDLL(path)
        except OSError as error:
            failures.append(f" ({error})")
    raise OSError(
        f"fastPython has no library for PyTorch {torch.__version__} on this host{''.join(failures)}. "
        f"Build one with `npx torch-distributor setup --python {sys.executable}`."
    )
