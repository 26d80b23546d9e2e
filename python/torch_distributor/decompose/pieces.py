"""Writes the pieces, and runs them from their files to show that together they are the model."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from . import DecomposeError
from .cuts import Request, Segment, cut
from .devices import RedirectCuda, device_for
from .meta import TensorMeta, describe
from .printer import print_piece
from .sample import Sample, write_sample
from .survey import Survey
from .values import Leaf


def _runs_on_tensors(piece: Sample, inputs: list[Any]) -> bool:
    """GraphNet passes each argument as a tensor, a number too. Most operations take that, but not all."""
    if all(isinstance(value, torch.Tensor) for value in inputs):
        return True
    try:
        # The real run must find the generator, and autocast after a failure, as they are now.
        with torch.random.fork_rng(), torch.autocast(device_for("cuda"), enabled=False), RedirectCuda():
            piece.run([torch.as_tensor(value).clone() for value in inputs])
    except DecomposeError:
        return False
    return True


def _run_as_sample(
    folder: Path, segment: Segment, sample: Sample, survey: Survey, values: dict[Leaf, Any]
) -> dict[str, Any]:
    """Writes a segment to `folder` and runs it on `values`, to which its outputs are added."""

    def meta_for(name: str, leaf: Leaf) -> TensorMeta:
        # The tensors that we make are narrower than the real ones, so what is known of those is kept.
        if leaf.node in sample.metas:
            return replace(sample.metas[leaf.node], name=name)
        value = values[leaf]
        try:
            return describe(
                name, value, survey.marks[leaf.node] if isinstance(value, torch.Tensor) else "cpu"
            )
        except RuntimeError as error:
            cause = str(error).splitlines()[0][:120]
            raise DecomposeError(
                f"The cut at {segment.start} would pass on {leaf.node.name}, a tensor that "
                f"weight_meta.py cannot describe ({cause}). Choose another position."
            ) from error

    outputs = [leaf for whole in segment.outputs for leaf in survey.leaves(whole)]
    operations = sample.program.operations[segment.start : segment.end]
    code = print_piece(operations, segment.inputs, outputs, survey)
    metas = [meta_for(name, leaf) for name, leaf in code.arguments.items()]
    inputs = [values[leaf] for leaf in code.arguments.values()]
    write_sample(folder, code.text, metas)
    try:
        piece = Sample(folder)
        if segment.wanted and not _runs_on_tensors(piece, inputs):
            code = print_piece(operations, segment.inputs, outputs, survey, unwraps_numbers=True)
            write_sample(folder, code.text, metas)
            piece = Sample(folder)
        with RedirectCuda():
            results = piece.run(inputs)
    except DecomposeError as error:
        raise DecomposeError(
            f"The piece from {segment.start} to {segment.end} does not run: {error}"
        ) from error
    values.update(zip(outputs, results, strict=True))
    counts = {"numOperations": len(piece.program.operations), "numInputs": len(code.arguments)}
    return {
        "name": folder.name,
        "start": segment.start,
        "end": segment.end,
        **counts,
        "numOutputs": len(outputs),
    }


def _look_up(leaf: Leaf, values: dict[Leaf, Any]) -> Any:
    """A model may also return a row of a tensor."""
    return (
        values[leaf] if leaf in values else _look_up(Leaf(leaf.node, leaf.path[:-1]), values)[leaf.path[-1]]
    )


def _compare(actual: list[Any], expected: list[Any]) -> None:
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError as error:
        raise DecomposeError(f"The pieces together do not give the model's output. {error}") from error
    if not any(torch.as_tensor(value).isfinite().any() for value in expected):
        print(
            "The model's output has no finite value, so that the pieces match it says little.",
            file=sys.stderr,
        )


@torch.no_grad()
def decompose(source: Path, output: Path, request: Request) -> list[dict[str, Any]]:
    sample = Sample(source)
    segments = cut(sample.program, request)
    with RedirectCuda():
        # Seeded alike, the model and its pieces drop out the same elements.
        torch.manual_seed(0)
        expected = sample.run(sample.make_inputs())
        survey = Survey(sample)
    for segment in segments:
        survey.check_can_cut(segment.start)
        for node in segment.inputs:
            survey.check_can_cross(node, segment.start)

    values = dict(zip(map(Leaf, sample.program.arguments), sample.make_inputs(), strict=True))
    pieces: list[dict[str, Any]] = []
    torch.manual_seed(0)
    with TemporaryDirectory() as scratch:
        for segment in segments:
            folder = (
                output / f"{request.name}_{len(pieces)}"
                if segment.wanted
                else Path(scratch, str(segment.start))
            )
            piece = _run_as_sample(folder, segment, sample, survey, values)
            if segment.wanted:
                pieces.append(piece)
    results = [leaf for whole in sample.program.results for leaf in survey.leaves(whole)]
    _compare([_look_up(leaf, values) for leaf in results], expected)
    return pieces
