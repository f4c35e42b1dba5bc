"""Prints the scratch memory of one of conv_shapes, in bytes. It needs a process of its own."""

import ctypes
import re
import sys
from pathlib import Path

from caffe_layer import CaffeLayer
from conv_shapes import HEADLINE, OTHERS, Shape


def _memory(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def scratch_bytes(shape: Shape) -> int:
    """How far a first forward and backward pass raise this process's peak memory."""
    warm_up = Shape("", (1, 16, 4, 4), 1)  # starts the threads and pages the code in
    CaffeLayer("DeformableConvolution", warm_up.settings(), warm_up.operands()).forward_backward()
    operands = shape.operands()
    layer = CaffeLayer("DeformableConvolution", shape.settings(), operands)
    for blob in (*layer.blobs.values(), layer.net.blobs["top"]):
        blob.data[...] = blob.diff[...] = 0  # memory counts once it is written
    ctypes.CDLL(None).malloc_trim(0)  # freed memory, if reused, would not show
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _memory("VmRSS")
    layer.forward_backward()
    return _memory("VmHWM") - before


if __name__ == "__main__":
    print(scratch_bytes(next(shape for shape in HEADLINE + OTHERS if shape.name == sys.argv[1])))
