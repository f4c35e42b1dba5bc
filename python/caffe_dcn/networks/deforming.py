"""Turns convolutions of any network into deformable ones that start out the same."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import prod

from caffe_dcn.errors import DcnError
from caffe_dcn.networks.blocks import offset_layer
from caffe_dcn.networks.wiring import DEFORMABLE, window_of
from caffe_dcn.pycaffe import Message, caffe_pb2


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
        if len(layer.bottom) != 1 or layer.bottom == layer.top or len(p.kernel_size) > 2:
            raise DcnError(f"{layer.name} must be two-dimensional, with one bottom and another top")
        if f"{layer.name}_offset" in taken:
            raise DcnError(f"the network has a layer or blob {layer.name}_offset already")
        offset = _offset_layer(layer, deformable_group)
        deformed.layer.extend([offset, _deformable_layer(layer, offset.name, deformable_group)])
    return deformed


def _offset_layer(layer: Message, deformable_group: int) -> Message:
    name, taps = f"{layer.name}_offset", prod(window_of(layer.convolution_param).kernel)
    settings = offset_layer(2 * deformable_group * taps)
    offset = caffe_pb2.LayerParameter(
        name=name,
        type="Convolution",
        bottom=layer.bottom,
        top=[name],
        param=settings.pop("param"),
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
    return deformable
