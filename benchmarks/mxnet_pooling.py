"""MXNet's deformable pooling, served to roi_pooling.py from an environment with an old NumPy.

Usage: python mxnet_pooling.py FOLDER SETTINGS_JSON
Reads FOLDER/operands.npz, writes FOLDER/results.npz, then runs one pass for each line of input.
"""

import json
import sys
from pathlib import Path

import mxnet
import numpy as np

folder, settings = Path(sys.argv[1]), json.loads(sys.argv[2])
arrays = {name: mxnet.nd.array(array) for name, array in np.load(folder / "operands.npz").items()}
inputs = [arrays[name] for name in ("data", "rois", "offset") if name in arrays]
for array in inputs:
    array.attach_grad()


def run(backward: bool) -> mxnet.nd.NDArray:
    with mxnet.autograd.record():
        top = mxnet.nd.contrib.DeformablePSROIPooling(*inputs, **settings)
    if backward:
        top.backward(arrays["top_diff"])
    mxnet.nd.waitall()
    return top


results = {"top": run(backward=True).asnumpy()}
results |= {name: arrays[name].grad.asnumpy() for name in ("data", "offset") if name in arrays}
np.savez(folder / "results.npz", **results)
print("ready", flush=True)
for line in sys.stdin:
    run(backward=line.strip() == "backward")
    print("done", flush=True)
