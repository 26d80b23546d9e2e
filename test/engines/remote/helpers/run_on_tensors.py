"""`run_on_tensors.py FOLDER...`: a stand-in for GraphNet's run_model, with none of our code.

Like it, this passes every argument as a tensor, and clamps a random one to its bounds.
It prints the outputs' shapes.
"""

import json
import runpy
import sys

import torch


def tensor_for(meta):
    dtype = getattr(torch, meta.dtype.removeprefix("torch."))
    if getattr(meta, "data", None) is not None:
        return torch.tensor(meta.data, dtype=dtype).reshape(meta.shape)
    tensor = torch.randn(meta.shape).to(dtype)
    return tensor.clamp(meta.min_val, meta.max_val) if hasattr(meta, "min_val") else tensor


def run(folder):
    model = runpy.run_path(f"{folder}/model.py")["GraphModule"]()
    metas = [each for each in runpy.run_path(f"{folder}/weight_meta.py").values() if hasattr(each, "shape")]
    outputs = model(**{meta.name: tensor_for(meta) for meta in metas})
    return [list(torch.as_tensor(output).shape) for output in outputs]


print(json.dumps([run(folder) for folder in sys.argv[1:]]))
