"""Loads a sample's Python files, and says where in them something went wrong."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import DecomposeError

MODULE_NAME = "graph_net_sample"


@contextmanager
def blaming(filename: str) -> Iterator[None]:
    try:
        yield
    except DecomposeError:
        raise
    except SyntaxError as error:
        raise DecomposeError(f"{filename}, line {error.lineno}: SyntaxError: {error.msg}") from error
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == filename
        ]
        place = f"{filename}, line {lines[-1]}" if lines else filename
        raise DecomposeError(f"{place}: {type(error).__name__}: {error}") from error


def load(path: Path) -> dict[str, Any]:
    """What the file defines. GraphNet prints `inf` and `nan` bare."""
    namespace = {"__name__": MODULE_NAME, "inf": math.inf, "nan": math.nan}
    with blaming(path.name):
        exec(compile(path.read_bytes(), path.name, "exec"), namespace)
    return namespace
