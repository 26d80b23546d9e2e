"""`split_many.py CASES`: splits for each case in one process, since PyTorch is slow to import.

A case with `sabotage` has that text replaced in its pieces, as a bug in the printer would.
"""

import json
import sys
from pathlib import Path

from torch_distributor.decompose import DecomposeError, pieces
from torch_distributor.decompose.cuts import Request
from torch_distributor.decompose.sample import write_sample


def split(
    sample, output, positions, group=True, chain=False, all_inputs=False, sabotage=("", ""), ranges=None
):
    pieces.write_sample = lambda folder, code, metas: write_sample(folder, code.replace(*sabotage), metas)
    Path(output).mkdir(parents=True)
    try:
        return pieces.decompose(
            Path(sample), Path(output), Request("piece", positions, group, chain, all_inputs, ranges)
        )
    except DecomposeError as error:
        return str(error)


print(json.dumps({case["output"]: split(**case) for case in json.loads(sys.argv[1])}))
