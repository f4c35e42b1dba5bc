"""Caffemodels, checked before Caffe sees them: it skips missing layers silently, and aborts on
misshapen ones."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.pycaffe import Message, caffe_pb2

Net = Any
Shape = tuple[int, ...]
Array = NDArray[np.float32]
Weights = dict[str, list[Array]]


def read_caffemodel(path: Path) -> Message:
    with explaining(f"cannot read {path} as a caffemodel", OSError, DecodeError):
        return caffe_pb2.NetParameter.FromString(path.read_bytes())


def _values(blob: Message) -> Sequence[float]:
    values: Sequence[float] = blob.double_data or blob.data
    return values


def _shape(blob: Message) -> Shape:
    legacy = (blob.num, blob.channels, blob.height, blob.width)
    shape = legacy if blob.HasField("num") else tuple(blob.shape.dim)
    # A blob with too few values must not pass for its declared shape.
    return shape if math.prod(shape) == len(_values(blob)) else (len(_values(blob)),)


def weights_of(model: Message) -> Weights:
    return {
        layer.name: [np.array(_values(b), np.float32).reshape(_shape(b)) for b in layer.blobs]
        for layer in model.layer
        if layer.blobs
    }


def _require_fit(
    net: Net, given: Mapping[str, list[Shape]], source: str, optional: Collection[str] = ()
) -> None:
    def padded(shapes: list[Shape]) -> list[Shape]:  # old files give every blob four axes
        return [(1,) * (4 - len(shape)) + shape for shape in shapes]

    problems = []
    for name, blobs in net.params.items():
        needed = [tuple(blob.shape) for blob in blobs]
        if name not in given:
            if name not in optional:
                problems.append(f"{name}: no weights")
        elif padded(given[name]) != padded(needed):
            problems.append(f"{name}: needs shapes {needed}, got {given[name]}")
    if problems:
        raise DcnError.listing(f"{source} does not fit these layers of the network", problems)


def load_caffemodel(net: Net, path: Path) -> None:
    """Like net.copy_from, but every layer must receive its weights."""
    shapes = {layer.name: list(map(_shape, layer.blobs)) for layer in read_caffemodel(path).layer}
    _require_fit(net, shapes, str(path))
    net.copy_from(str(path))


def assign(net: Net, weights: Weights, source: str, optional: Collection[str] = ()) -> None:
    """Copies arrays into a network. Only `optional` layers may go without."""
    shapes = {name: [array.shape for array in arrays] for name, arrays in weights.items()}
    _require_fit(net, shapes, source, optional)
    for name in net.params.keys() & weights.keys():
        for blob, array in zip(net.params[name], weights[name], strict=True):
            blob.data[...] = array.reshape(blob.data.shape)
