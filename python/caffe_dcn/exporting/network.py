"""A whole network as an ONNX model."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from caffe_dcn.exporting import box_layers, map_layers, region_layers
from caffe_dcn.exporting.graph import Graph, Unsupported, Value
from caffe_dcn.exporting.map_layers import Layer, affine_of
from caffe_dcn.inference.model import Model
from caffe_dcn.networks.blocks import INPUT
from caffe_dcn.networks.heads.rpn import ROIS
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.files import require_free, writing
from caffe_dcn.runtime.pycaffe import Message, Net

_OPSET, _IR_VERSION = 19, 9  # the first with DeformConv
_PRODUCER = "caffe-dcn"
_CONVERTERS = map_layers.CONVERTERS | region_layers.CONVERTERS | box_layers.CONVERTERS


def export(model: Model, path: Path) -> None:
    """It replaces an earlier export, but no other file."""
    exported = onnx_model(model.layers, model.net, model.net.outputs)
    details = {"classes": model.classes, "preprocessing": asdict(model.run.preprocessing)}
    helper.set_model_props(exported, {name: json.dumps(it) for name, it in details.items()})
    onnx.checker.check_model(exported)
    require_free(path, is_ours=_is_export)
    with writing(path) as draft:
        draft.write_bytes(exported.SerializeToString())


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return _PRODUCER.encode() in file.read(32)  # the producer's name comes second


def onnx_model(
    layers: Sequence[Message], net: Net, outputs: Sequence[str], any_size: bool = True
) -> onnx.ModelProto:
    """`net` is made of these layers, and supplies weights and shapes."""
    graph = Graph()
    values = {name: Value(graph, name) for name in net.inputs}
    pending = [
        Layer(
            it,
            [],
            [_shape(net, blob) for blob in it.bottom],
            [blob.data for blob in net.params.get(it.name, ())],
        )
        for it in layers
        if it.name in net.layer_dict and it.type != "Input"
    ]
    refused = []
    for layer in _with_affines_folded(pending):
        definition = layer.definition
        try:
            if definition.type not in _CONVERTERS:
                raise Unsupported("no counterpart")
            tops = _CONVERTERS[definition.type](
                replace(layer, bottoms=[values[it] for it in definition.bottom])
            )
        except Unsupported as error:
            refused.append(f"{definition.name} ({definition.type}): {error}")
            tops = [Value(graph, it) for it in definition.top]
        values.update(zip(definition.top, tops if isinstance(tops, list) else [tops], strict=True))
    if refused:
        raise DcnError.listing("ONNX cannot express these layers exactly", refused)

    def described(name: str, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    free = {INPUT: {2: "height", 3: "width"}, ROIS: {0: "regions"}} if any_size else {}
    inputs = [
        described(name, [free.get(name, {}).get(*it) for it in enumerate(_shape(net, name))])
        for name in net.inputs
        if any(name in node.input for node in graph.nodes)
    ]
    graph.nodes += (helper.make_node("Identity", [values[it].name], [it]) for it in outputs)
    results = [described(it, [None] * len(_shape(net, it))) for it in outputs]
    return helper.make_model(
        helper.make_graph(graph.nodes, "network", inputs, results, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name=_PRODUCER,
    )


def _shape(net: Net, blob: str) -> tuple[int, ...]:
    return tuple(net.blobs[blob].shape)


def _with_affines_folded(layers: list[Layer]) -> list[Layer]:
    """BatchNorm and Scale go into the convolution that they follow in place."""
    folded: list[Layer] = []
    for layer in layers:
        affine = affine_of(layer.definition, layer.weights)
        before = folded[-1].definition if folded else None
        in_place = before and before.top == layer.definition.bottom == layer.definition.top
        if not (affine and before and in_place and before.type.endswith("Convolution")):
            folded.append(layer)
            continue
        (gain, shift), (kernel, *bias) = affine, folded[-1].weights
        weights = [np.einsum("o...,o->o...", kernel, gain), sum(bias) * gain + shift]
        folded[-1] = replace(folded[-1], weights=weights)
    return folded
