"""Caffemodels, checked before Caffe sees them, as it skips missing layers silently."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import writing
from caffe_dcn.runtime.pycaffe import Message, Net, caffe_pb2, edited_schema
from caffe_dcn.runtime.wiring import DEFORMABLE, steering

Shape = tuple[int, ...]
Array = NDArray[np.float32]
Weights = dict[str, list[Array]]


_CHOOSING_BOXES = "Proposal", "ProposalTarget", "Python"
_READ_FIELDS = """name type bottom top blobs convolution_param pooling_param
deformable_convolution_param proposal_target_param decode_boxes_param"""


def _drop_unread_fields(schema: FileDescriptorProto) -> None:
    for message in schema.message_type:
        if message.name in ("LayerParameter", "V1LayerParameter"):
            for field in [it for it in message.field if it.name not in _READ_FIELDS.split()]:
                message.field.remove(field)


@cache
def _stored_net() -> Message:
    return edited_schema(_drop_unread_fields)


def read_caffemodel(path: Path) -> Message:
    """Only the fields that we use, since forks give the others' numbers other meanings."""
    with explaining(f"cannot read {path} as a caffemodel", OSError, ValueError, DecodeError):
        return _stored_net().FromString(path.read_bytes())


def write_caffemodel(layers: Sequence[Message], weights: Weights, path: Path) -> None:
    model = caffe_pb2.NetParameter(layer=layers)
    for layer in model.layer:
        for array in weights.get(layer.name, ()):
            layer.blobs.add(shape={"dim": array.shape}, data=array.ravel().tolist())
    with writing(path) as draft:
        draft.write_bytes(model.SerializeToString())


def stored_deviations(layers: Sequence[Message]) -> list[float]:
    """What the regressor's outputs must be multiplied by to be deltas."""
    given = (it.proposal_target_param.std or it.decode_boxes_param.std for it in layers)
    return list(next(filter(None, given), [1.0] * 4))


def stored_border(layer: Message) -> int | None:
    """Our snapshots name the rule of each deformable layer, and those of older ports do not."""
    settings = layer.deformable_convolution_param
    return settings.border if layer.type == DEFORMABLE and settings.HasField("border") else None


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
        for layer in (*model.layer, *model.layers)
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


def require_finite(weights: Mapping[str, Iterable[Array]], source: str) -> None:
    if bad := [
        name for name, arrays in weights.items() if not all(np.isfinite(it).all() for it in arrays)
    ]:
        raise DcnError(
            f"{source} holds NaN or infinite weights, in {', '.join(bad[:3])}; "
            "use an earlier snapshot"
        )


def require_none_dropped(model: Message, layers: Sequence[Message], source: str) -> None:
    """Weights give wrong answers without the offsets, or any other layer, that they were fed by.

    Offsets of zero may go, and so may a head or an RPN, which feed no weights or only boxes.
    """
    present, dropped = {it.name for it in layers}, []
    needed: set[str] = set()
    for layer in reversed(model.layer):
        feeds = needed.intersection(layer.top)
        if layer.blobs and layer.name not in present:
            if feeds and any(any(_values(it)) for it in layer.blobs):
                dropped.append(layer.name)
        elif layer.blobs or (feeds and layer.type not in _CHOOSING_BOXES):
            needed.update(layer.bottom)
        needed.update(steering(layer))
    if dropped:
        heading = (
            f"{source} needs its own network, with learnt offsets or other layers that this lacks"
        )
        raise DcnError.listing(heading, reversed(dropped))


def load_caffemodel(net: Net, layers: Sequence[Message], path: Path) -> None:
    """Like net.copy_from, but every layer must receive weights that mean the same there."""
    model = read_caffemodel(path)
    shapes = {it.name: list(map(_shape, it.blobs)) for it in (*model.layer, *model.layers)}
    # A convolution that has been made deformable since starts with offsets of zero.
    zero_offsets = [f"{it.name}_offset" for it in model.layer if it.type == "Convolution"]
    _require_fit(net, shapes, str(path), zero_offsets)
    decodes = any(layer.type == "DecodeBoxes" for layer in layers)
    if decodes and stored_deviations(model.layer) != stored_deviations(layers):
        raise DcnError(
            f"{path} scales its box deltas otherwise than this network; "
            "import it with its own prototxt"
        )
    require_none_dropped(model, layers, str(path))
    with explaining(str(path), ValueError):
        net.copy_from(os.fsencode(path))
    require_finite(
        {name: (it.data for it in blobs) for name, blobs in net.params.items()}, str(path)
    )


def assign(net: Net, weights: Weights, source: str, optional: Collection[str] = ()) -> None:
    """Copies arrays into a network. Only `optional` layers may go without."""
    shapes = {name: [array.shape for array in arrays] for name, arrays in weights.items()}
    _require_fit(net, shapes, source, optional)
    require_finite({name: weights[name] for name in net.params if name in weights}, source)
    for name in net.params.keys() & weights.keys():
        for blob, array in zip(net.params[name], weights[name], strict=True):
            blob.data[...] = array.reshape(blob.data.shape)
