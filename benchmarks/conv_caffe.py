"""Our layer through pycaffe. Run as a script, it prints one shape's scratch memory in bytes."""

import ctypes
import re
import sys
import tempfile
from pathlib import Path

from conv_shapes import HEADLINE, OTHERS, Array, Shape

from caffe_dcn.pycaffe import caffe, write_prototxt


class CaffeLayer:
    def __init__(self, shape: Shape, operands: dict[str, Array]) -> None:
        self.inputs: list[str] = [name for name in ("data", "offset", "mask") if name in operands]
        spec = caffe.NetSpec()
        for name in self.inputs:
            spec[name] = caffe.layers.Input(shape={"dim": list(operands[name].shape)})
        spec.top = caffe.layers.DeformableConvolution(
            *(spec[name] for name in self.inputs),
            num_output=shape.outputs,
            kernel_size=shape.kernel,
            stride=shape.stride,
            pad=shape.pad,
            dilation=shape.dilation,
            group=shape.groups,
            deformable_group=shape.deformable_groups,
            bias_term=False,
        )
        definition = spec.to_proto()
        definition.force_backward = True
        with tempfile.TemporaryDirectory() as folder:
            write_prototxt(definition, Path(folder, "net.prototxt"))
            self.net = caffe.Net(f"{folder}/net.prototxt", caffe.TRAIN)
        self.blobs = {name: self.net.blobs[name] for name in self.inputs}
        self.blobs["weight"] = self.net.params["top"][0]
        for name, blob in self.blobs.items():
            blob.data[...] = operands[name]
        self.net.blobs["top"].diff[...] = operands["top_diff"]

    def forward(self) -> Array:
        top: Array = self.net.forward()["top"]
        return top

    def forward_backward(self) -> dict[str, Array]:
        self.net.clear_param_diffs()
        self.net.forward()
        self.net.backward()
        return {name: blob.diff for name, blob in self.blobs.items()}


def _memory(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def scratch_bytes(shape: Shape) -> int:
    """How far a first forward and backward pass raise this process's peak memory."""
    warm_up = Shape("", (1, 16, 4, 4), 1)  # starts the threads and pages the code in
    CaffeLayer(warm_up, warm_up.operands()).forward_backward()
    operands = shape.operands()
    layer = CaffeLayer(shape, operands)
    for blob in (*layer.blobs.values(), layer.net.blobs["top"]):
        blob.data[...] = blob.diff[...] = 0  # memory counts once it is written
    ctypes.CDLL(None).malloc_trim(0)  # freed memory, if reused, would not show
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _memory("VmRSS")
    layer.forward_backward()
    return _memory("VmHWM") - before


if __name__ == "__main__":
    print(scratch_bytes(next(shape for shape in HEADLINE + OTHERS if shape.name == sys.argv[1])))
