"""Writes files with PyTorch and NumPy for JavaScript to read, and checks those that it wrote back."""

import argparse
import collections
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import nn

DTYPE_NAMES = (
    "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float8_e5m2 float8_e4m3fn "
    "float16 bfloat16 float32 float64 complex64 complex128"
)
NUMPY_CODES = "? u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 c8 c16 >i2 >f4 >f8 >c8"


class MakesFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> Any:
        return os.mkdir, (str(self.path),)


def sample() -> dict[Any, Any]:
    torch.manual_seed(0)
    base = torch.arange(24.0).view(2, 3, 4)
    labelled = torch.ones(2)
    labelled.note = "dropped"  # type: ignore[attr-defined]
    return {
        "dtypes": {name: (torch.rand(3, 2) * 9).to(getattr(torch, name)) for name in DTYPE_NAMES.split()},
        "base": base,
        "views": [base[1], base.permute(2, 0, 1), base[:, 1:, ::2], base[0, 0].expand(5, 4), base[1, 2, 3]],
        "lazy": [
            torch.randn(2, dtype=torch.complex64).conj(),
            torch.randn(2, dtype=torch.complex64).conj().imag,
        ],
        "empty": [torch.zeros(0, 3), torch.zeros(2, 0, dtype=torch.uint16)],
        "parameters": [nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2), requires_grad=False)],
        "leaf": torch.ones(1, requires_grad=True),
        "labelled": labelled,
        "state": nn.BatchNorm1d(2).state_dict(),
        "plain": [
            None,
            True,
            -1,
            255,
            65535,
            -(2**31),
            2**40,
            -(2**70),
            0.1,
            float("inf"),
            "é😀",
            b"\0\xff",
            b"",
        ],
        "containers": [{1: "a", (2, 3): "b"}, {4, 5}, collections.Counter("aab"), (), bytearray(b"x")],
    }


def check(found: Any, expected: Any, where: str) -> None:
    if isinstance(expected, torch.Tensor):
        assert (type(found), found.requires_grad) == (type(expected), expected.requires_grad), where
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), where
        assert found.tolist() == expected.tolist(), where
    elif isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            check(found[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, (list, tuple)):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            check(pair[0], pair[1], f"{where}[{index}]")
    else:
        assert found == expected and isinstance(expected, (type(found), bytearray)), where


def write_training(folder: Path) -> None:
    model, x = nn.Linear(3, 2), torch.randn(5, 3)
    for kind, options in [("AdamW", {"amsgrad": True}), ("SGD", {"momentum": 0.9}), ("RMSprop", {})]:
        groups: Any = [{"params": [model.weight], "lr_scale": 0.5}, {"params": [model.bias], "lr": 0.2}]
        optimizer = getattr(torch.optim, kind)(groups, lr=0.1, **options)
        for step in range(6):
            if step == 3:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "x": x}
                torch.save(state, folder / f"{kind}.pt")
            optimizer.zero_grad()
            model(x).square().mean().backward()  # type: ignore[no-untyped-call,unused-ignore]
            optimizer.step()
        torch.save(model.weight, folder / f"{kind}-end.pt")


def write(folder: Path) -> None:
    value = sample()
    torch.save(value, folder / "zip.pt")
    torch.save(value, folder / "protocol5.pt", pickle_protocol=5)
    torch.save(value, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save([torch.Size([2, 3]), torch.device("cuda", 1), torch.half, 1 + 2j], folder / "named.pt")
    refused = {
        "code": MakesFolder(folder / "ran"),
        "model": nn.Linear(1, 1),
        "objects": [argparse.Namespace(), numpy.float32(1)],
        "sparse": torch.eye(2).to_sparse(),
        "dtype": torch.ones(1).to(torch.float8_e4m3fnuz),
    }
    for name, each in refused.items():
        torch.save(each, folder / f"{name}.pt")
    write_training(folder)

    grid = numpy.arange(24).reshape(2, 3, 4)
    for code in NUMPY_CODES.split():
        numpy.save(folder / f"{code}.npy", grid.astype(code))
    numpy.save(folder / "fortran.npy", numpy.asfortranarray(grid))
    with (folder / "version3.npy").open("wb") as file:
        numpy.lib.format.write_array(file, grid, version=(3, 0))
    numpy.savez(folder / "several.npz", grid)


def verify(path: Path) -> None:
    assert zipfile.ZipFile(path).testzip() is None
    for mmap in (False, True):
        found = torch.load(path, weights_only=True, mmap=mmap)
        check(found, sample(), path.name)
        for view, expected in zip(found["views"], sample()["views"], strict=True):
            assert view.untyped_storage().data_ptr() == found["base"].untyped_storage().data_ptr()
            assert view.stride() == expected.stride()
    nn.BatchNorm1d(2).load_state_dict(found["state"])


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        {"write": write, "verify": verify}[sys.argv[1]](Path(argument))
