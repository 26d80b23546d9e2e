"""`load_samples.py FOLDER...`: with none of our code, traces each sample and runs it on its own meta."""

import inspect
import json
import runpy
import sys

import torch


def inspect_sample(folder):
    model = runpy.run_path(f"{folder}/model.py")["GraphModule"]()
    metas = [each for each in runpy.run_path(f"{folder}/weight_meta.py").values() if hasattr(each, "shape")]
    inputs = {meta.name: torch.randn(meta.shape) * meta.std * 0.2 + meta.mean for meta in metas}
    nodes = torch.fx.symbolic_trace(model).graph.nodes
    return {
        "operations": sum(node.op not in ("placeholder", "output") for node in nodes),
        "arguments": list(inspect.signature(model.forward).parameters),
        "devices": sorted({meta.device for meta in metas}),
        "outputs": [list(output.shape) for output in model(**inputs)],
    }


print(json.dumps([inspect_sample(folder) for folder in sys.argv[1:]]))
