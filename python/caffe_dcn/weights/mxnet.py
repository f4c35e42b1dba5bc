"""MXNet's .params files, read without MXNet, and their arrays under Caffe's names."""

import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.weights.caffemodel import Weights

_LIST_MAGIC = 0x112
_V1_MAGIC, _LATER_MAGICS = 0xF993FAC8, (0xF993FAC9, 0xF993FACA)
_ELEMENTS = {0: "<f4", 1: "<f8", 2: "<f2", 3: "u1", 4: "<i4", 5: "i1", 6: "<i8"}
_MAX_AXES = 32
# The prefix that replaces "bn" in the layer's name, and the blob, for each ending of a key.
_DESTINATIONS = {
    "weight": ("bn", 0),
    "bias": ("bn", 1),
    "moving_mean": ("bn", 0),
    "moving_var": ("bn", 1),
    "gamma": ("scale", 0),
    "beta": ("scale", 1),
}

Arrays = dict[str, NDArray[np.generic]]


class _Reader:
    def __init__(self, contents: bytes) -> None:
        self._rest = memoryview(contents)

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._rest):
            raise ValueError("it is truncated")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def number(self, layout: str) -> int:
        return self.numbers(layout)[0]

    def array(self) -> NDArray[np.generic]:
        first = self.number("I")
        if first in _LATER_MAGICS and self.number("i") != 0:
            raise ValueError("it holds a sparse array")
        oldest = first not in (_V1_MAGIC, *_LATER_MAGICS)
        axes = first if oldest else self.number("I")
        if axes > _MAX_AXES:
            raise ValueError(f"an array has {axes} axes")
        if not (shape := self.numbers(f"{axes}{'I' if oldest else 'Q'}")):
            return np.empty(0, np.float32)
        _device_type, _device, element = self.numbers("3i")
        if element not in _ELEMENTS:
            raise ValueError(f"an array has the unknown type {element}")
        dtype = np.dtype(_ELEMENTS[element])
        return np.frombuffer(self.take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def read_params(path: Path) -> Arrays:
    with explaining(f"cannot read {path} as an MXNet checkpoint", OSError, ValueError):
        reader = _Reader(path.read_bytes())
        if reader.numbers("2Q")[0] != _LIST_MAGIC:
            raise ValueError("it does not start as one")
        arrays = [reader.array() for _ in range(reader.number("Q"))]
        names = [str(reader.take(reader.number("Q")), "utf-8") for _ in range(reader.number("Q"))]
        if len(set(names)) != len(arrays) or len(names) != len(arrays):
            raise ValueError(f"it has {len(set(names))} names for {len(arrays)} arrays")
        return dict(zip(names, arrays, strict=True))


def caffe_weights(arrays: Arrays, source: Path) -> Weights:
    """For BGR input. As in the authors' tests, a key that ends in _test replaces its namesake."""
    keys = {key.removeprefix("arg:").removeprefix("aux:"): it for key, it in arrays.items()}
    keys |= {key.removesuffix("_test"): it for key, it in keys.items() if key.endswith("_test")}
    blobs: dict[str, dict[int, NDArray[np.float32]]] = {}
    unknown = []
    for key, array in keys.items():
        if ending := next((it for it in _DESTINATIONS if key.endswith(f"_{it}")), None):
            layer, (prefix, index) = key.removesuffix(f"_{ending}"), _DESTINATIONS[ending]
            layer = prefix + layer[2:] if layer.startswith("bn") else layer
            blobs.setdefault(layer, {})[index] = array.astype(np.float32)
            if ending == "moving_var":
                blobs[layer][2] = np.ones(1, np.float32)  # Caffe divides the statistics by this
        elif not key.endswith("_test"):
            unknown.append(key)
    if unknown:
        raise DcnError.listing(f"{source} has arrays that belong to no layer", unknown)
    weights = {layer: [own[i] for i in sorted(own)] for layer, own in blobs.items()}
    if "conv1" in weights and weights["conv1"][0].ndim == 4:
        weights["conv1"][0] = weights["conv1"][0][:, ::-1]
    return weights
