"""Turns convolutions of any network into deformable ones that start out the same."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import prod

from caffe_dcn.networks.blocks import USUAL_OFFSETS
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2
from caffe_dcn.runtime.wiring import DEFORMABLE, window_of

_KEEPING_CHANNELS = """BatchNorm Bias Crop Dropout ELU Eltwise Interp LRN Pooling Power PReLU ReLU
Scale Sigmoid Split TanH"""


def deform(net: Message, patterns: Sequence[str], deformable_group: int = 1) -> Message:
    """Patterns are layer names, which may hold * and ?."""
    convolutions = [layer.name for layer in net.layer if layer.type == "Convolution"]
    matches = {it: [n for n in convolutions if n == it or fnmatchcase(n, it)] for it in patterns}
    if unmatched := [pattern for pattern, names in matches.items() if not names]:
        raise DcnError.listing("no Convolution layer is named", unmatched)
    chosen = {name for names in matches.values() for name in names}
    taken = {name for layer in net.layer for name in (layer.name, *layer.top)}

    deformed = caffe_pb2.NetParameter()
    deformed.CopyFrom(net)
    deformed.ClearField("layer")
    for layer in net.layer:
        if layer.name not in chosen or layer.type != "Convolution":
            deformed.layer.append(layer)
            continue
        p = layer.convolution_param
        if (
            len(layer.bottom) != 1
            or layer.bottom == layer.top
            or len(p.kernel_size) > 2
            or p.axis not in (1, -3)
        ):
            raise DcnError(f"{layer.name} must be two-dimensional, with one bottom and another top")
        if f"{layer.name}_offset" in taken:
            raise DcnError(f"the network has a layer or blob {layer.name}_offset already")
        channels = _channels(deformed.layer, layer.bottom[0])
        if channels and channels % deformable_group:
            raise DcnError(
                f"{layer.name} has {channels} input channels, which {deformable_group} offset "
                "fields cannot share evenly; choose another --deformable-group"
            )
        offset = _offset_layer(layer, deformable_group)
        deformed.layer.extend([offset, _deformable_layer(layer, offset.name, deformable_group)])
    return deformed


def _channels(layers: Sequence[Message], blob: str) -> int | None:
    """As far as the text alone tells; the network's data may not be here to load it."""
    position = max((i for i, it in enumerate(layers) if blob in it.top), default=None)
    if position is None:
        return None
    layer = layers[position]
    if layer.type == "Input" and (shapes := layer.input_param.shape):
        dims = shapes[min(list(layer.top).index(blob), len(shapes) - 1)].dim
        return dims[1] if len(dims) > 1 else None
    if layer.type in _KEEPING_CHANNELS.split():
        return _channels(layers[:position], layer.bottom[0])
    if layer.type == "Concat" and layer.concat_param.axis == 1:
        parts = [_channels(layers[:position], it) or 0 for it in layer.bottom]
        return sum(parts) if all(parts) else None
    outputs = layer.convolution_param.num_output or layer.deformable_convolution_param.num_output
    return outputs or (3 if layer.type == "ImageSampleData" else None)


def _offset_layer(layer: Message, deformable_group: int) -> Message:
    name, taps = f"{layer.name}_offset", prod(window_of(layer.convolution_param).kernel)
    settings = USUAL_OFFSETS.predictor(2 * deformable_group * taps)
    offset = caffe_pb2.LayerParameter(
        name=name,
        type="Convolution",
        bottom=layer.bottom,
        top=[name],
        param=settings.pop("param"),
        offset_rate=settings.pop("offset_rate"),
        include=layer.include,
        exclude=layer.exclude,
        propagate_down=layer.propagate_down,
        convolution_param=layer.convolution_param,
    )
    for field in ("group", "bias_term", "weight_filler", "bias_filler"):
        offset.convolution_param.ClearField(field)
    offset.convolution_param.MergeFrom(caffe_pb2.ConvolutionParameter(**settings))
    if layer.param and layer.param[0].name:  # layers that share weights share their offsets' too
        for index, spec in enumerate(offset.param):
            spec.name = f"{layer.param[0].name}_offset_{index}"
    return offset


def _deformable_layer(layer: Message, offset: str, deformable_group: int) -> Message:
    deformable = caffe_pb2.LayerParameter()
    deformable.CopyFrom(layer)
    deformable.ClearField("convolution_param")
    deformable.type = DEFORMABLE
    deformable.bottom.append(offset)
    deformable.propagate_down.extend([True] * len(layer.propagate_down))
    settings = deformable.deformable_convolution_param
    settings.ParseFromString(layer.convolution_param.SerializeToString())  # the numbers are alike
    settings.deformable_group, settings.border = deformable_group, settings.ZERO_PAD
    settings.pull = USUAL_OFFSETS.pull
    return deformable
