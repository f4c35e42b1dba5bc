"""A Caffe network as plain data, from which its twins in other libraries are built."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from measuring import Array

# What a twin is spared: it is handed these layers' results.
_GIVEN = {"Input", "Data", "ImageSampleData", "Proposal", "AnchorTarget", "ProposalTarget"}
_GIVEN |= {"BoxAnnotatorOHEM", "DecodeBoxes"}


@dataclass
class Op:
    kind: str
    inputs: list[str]
    output: str
    settings: dict[str, Any] = field(default_factory=dict)
    weights: list[Array] = field(default_factory=list)
    learns: bool = False


@dataclass
class Graph:
    ops: list[Op]
    feeds: dict[str, Array]


def read_graph(definition: Any, net: Any, fold: bool) -> Graph:
    """`net` has just run. With `fold`, BatchNorm goes into the weights, as for inference."""
    graph = Graph([], {})
    for layer in (it for it in definition.layer if it.name in net.layer_dict):
        weights = [blob.data.copy() for blob in net.params.get(layer.name, ())]
        if layer.type in _GIVEN:
            graph.feeds |= {top: net.blobs[top].data.copy() for top in layer.top}
        elif layer.type == "BatchNorm":
            gain = (weights[1] / weights[2] + layer.batch_norm_param.eps) ** -0.5
            shift = -weights[0] / weights[2] * gain
            graph.ops.append(Op("Affine", [*layer.bottom], layer.top[0], weights=[gain, shift]))
        elif layer.type == "Scale":
            gain, shift = graph.ops[-1].weights
            graph.ops[-1].weights = [gain * weights[0], shift * weights[0] + weights[1]]
            if fold and graph.ops[-2].kind.endswith("Convolution"):
                (gain, shift), conv = graph.ops.pop().weights, graph.ops[-1]
                kernel, bias, *_ = *conv.weights, 0
                conv.weights = [np.einsum("o...,o->o...", kernel, gain), bias * gain + shift]
        else:
            settings = _settings(layer) | {"shape": net.blobs[layer.top[0]].data.shape}
            learns = not (layer.param and layer.param[0].lr_mult == 0)
            graph.ops.append(
                Op(layer.type, [*layer.bottom], layer.top[0], settings, weights, learns)
            )
    return graph


def _settings(layer: Any) -> dict[str, Any]:
    """The fields that are set in its messages; a repeated one gives its first value."""
    return {
        setting.name: value[0] if hasattr(value, "append") else value
        for group, message in layer.ListFields()
        if group.name.endswith("_param")
        for setting, value in message.ListFields()
        if not setting.message_type
    }
