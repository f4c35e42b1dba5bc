"""What another Caffe's data layers do to the pixels."""

from collections.abc import Sequence
from typing import NamedTuple

from caffe_dcn.networks.blocks import INPUT
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2
from caffe_dcn.runtime.wiring import rename_blob

_TRANSFORMING = "Data", "ImageData", "ImageSegData", "MemoryData", "WindowData"


class InputScaling(NamedTuple):
    """The input is BGR from 0 to 255, less the mean, times the scale."""

    mean: tuple[float, float, float]
    scale: float = 1


def input_scaling(
    nets: Sequence[Message], mean: Sequence[float] | None, scale: float | None
) -> InputScaling | None:
    """From the data layers and the user's options, which must agree. None if none of them says."""
    found = {}
    if mean:
        found["--mean"] = _scaling(mean, scale or 1)
    for layer in (layer for net in nets for layer in net.layer):
        if layer.type == "ImageSampleData":
            values, factor = layer.image_sample_data_param.mean_value, 1
        elif layer.type in _TRANSFORMING:
            values, factor = layer.transform_param.mean_value, layer.transform_param.scale
            if layer.transform_param.mean_file:
                raise DcnError(
                    f"{layer.name} subtracts a mean_file, which fits one image size only. "
                    "Replace it with three mean_value lines"
                )
        else:
            continue
        if len(values) not in (0, 1, 3):
            raise DcnError(f"{layer.name} has {len(values)} mean values, for 3 channels")
        found[f"{layer.name} ({len(found) + 1})"] = _scaling(values, factor)
    if scale and not mean:
        raise DcnError("--scale needs --mean")
    if len(set(found.values())) > 1:
        items = (f"{name}: mean {it.mean}, scale {it.scale:g}" for name, it in found.items())
        raise DcnError.listing("these disagree on the input's mean or scale", items)
    return next(iter(found.values()), None)


def _scaling(mean: Sequence[float], scale: float) -> InputScaling:
    blue, green, red = (round(it, 4) for it in (list(mean) * 3 or [0.0] * 3)[:3])
    return InputScaling((blue, green, red), float(f"{scale:.6g}"))


def apply_scaling(net: Message, scaling: InputScaling) -> None:
    """The mean goes to any data layer of ours, and the scale into a layer of its own."""
    position = next(i for i, it in enumerate(net.layer) if INPUT in it.top)
    if (source := net.layer[position]).type == "ImageSampleData":
        source.image_sample_data_param.mean_value[:] = scaling.mean
    if scaling.scale != 1:
        name = f"{INPUT}_scaled"
        rename_blob(net.layer[position + 1 :], INPUT, name)
        power = caffe_pb2.LayerParameter(name=name, type="Power", bottom=[INPUT], top=[name])
        power.power_param.scale = scaling.scale
        net.layer.insert(position + 1, power)
