"""`python -m decompose REQUEST`: splits INPUT_WORKSPACE/sample into OUTPUT_WORKSPACE, with a result.json."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from . import DecomposeError


def answer(request: dict[str, Any], sample: Path, output: Path) -> dict[str, Any]:
    if sys.version_info < (3, 10) or not find_spec("torch"):  # noqa: UP036
        raise DecomposeError(
            f"{sys.executable} is not Python 3.10 or newer with PyTorch. Choose one that is."
        )
    from .pieces import Request, decompose

    return {"pieces": decompose(sample, output, Request(**request))}


def main() -> int:
    sample, output = Path(os.environ["INPUT_WORKSPACE"], "sample"), Path(os.environ["OUTPUT_WORKSPACE"])
    try:
        result = answer(json.loads(sys.argv[1]), sample, output)
    except DecomposeError as error:
        result = {"error": str(error)}
    # Renamed, so that a full disk leaves no half of it for the caller to parse.
    draft = output / "result.partial"
    draft.write_text(json.dumps(result))
    draft.rename(output / "result.json")
    return 1 if "error" in result else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"The pieces could not be written: {error}")
