"""Gives a fork's network the inputs and outputs that our tools expect."""

from collections.abc import Sequence
from typing import Any

from caffe_dcn.networks.blocks import INPUT, PROBABILITIES
from caffe_dcn.networks.heads.detectors import BOXES, CLASS_PROBABILITIES
from caffe_dcn.networks.heads.rpn import IMAGE_INFO, ROIS
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2
from caffe_dcn.runtime.wiring import (
    ancestors,
    descendants,
    rename_blob,
    unread,
    window_of,
    window_settings,
)

# These read a network's result, and are no part of it.
_READERS = "Accuracy", "ArgMax", "DenseCRF", "SmoothL1Loss", "Softmax", "SoftmaxWithLoss"
_MAKING_SCORES = (
    "Convolution",
    "Crop",
    "Deconvolution",
    "DeformableConvolution",
    "Eltwise",
    "Interp",
)


def detector(layers: list[Message], deviations: Sequence[float]) -> Message:
    """From a test or a training network. Its regressor has `deviations` if it is to train on."""
    (proposal, *others) = (it for it in layers if it.type == "Proposal")
    if others:
        raise DcnError("only a detector with one Proposal layer is matched")
    rename_blob(layers, proposal.top[0], ROIS)
    rename_blob(layers, proposal.bottom[-1], IMAGE_INFO)
    for target in [it for it in layers if it.type == "ProposalTarget"]:
        layers.remove(target)
        rename_blob(layers, target.top[0], ROIS)
    proposal.name, proposal.top[:] = ROIS, [ROIS]

    head = descendants(layers, ROIS)
    scores = [it.bottom[0] for it in head if it.type in ("Softmax", "SoftmaxWithLoss")]
    deltas = [it.bottom[0] for it in head if it.type == "SmoothL1Loss"]
    deltas = deltas or unread(
        [it for it in head if scores and it not in descendants(layers, scores[0])], scores
    )
    if len(set(scores)) != 1 or len(set(deltas)) != 1:
        raise DcnError("the region head must end in one softmax and one box regression")

    decoding = {"py_faster_rcnn": proposal.proposal_param.py_faster_rcnn}
    decoding |= {"std": deviations}
    return _network(
        {INPUT: [1, 3, 600, 1000], IMAGE_INFO: [1, 3]},
        ancestors(layers, [*scores, *deltas]),
        _layer("cls_score_rows", "Flatten", scores[:1]),
        _layer(CLASS_PROBABILITIES, "Softmax", ["cls_score_rows"]),
        _layer(BOXES, "DecodeBoxes", [ROIS, deltas[0], IMAGE_INFO], decode_boxes_param=decoding),
    )


def name_input(layers: list[Message]) -> bool:
    """Gives the image our name for it. False if the network's input is no colour image."""
    source = next((it for it in layers if not it.bottom and it.top), None)
    if source is None:
        return False
    image = INPUT if any(INPUT in it.top for it in layers if not it.bottom) else source.top[0]
    rename_blob(layers, image, INPUT)
    for layer in (it for it in layers if it.type == "Input" and INPUT in it.top):
        shapes = layer.input_param.shape
        dims = shapes[min(list(layer.top).index(INPUT), len(shapes) - 1)].dim if shapes else []
        return len(dims) == 4 and dims[1] == 3
    return not (
        source.transform_param.force_gray or source.memory_data_param.channels not in (0, 3)
    )


def may_segment(layers: list[Message]) -> bool:
    """Whether it maps the image alone to a map of scores that no other function has bent."""
    body, scores = _body_and_scores(layers)
    kept = ancestors(body, [scores])
    computed = [it for it in kept if it.bottom]
    inputs = {blob for it in computed for blob in it.bottom} - {
        blob for it in computed for blob in it.top if blob not in it.bottom
    }
    other_losses = any("Loss" in it.type and it.type != "SoftmaxWithLoss" for it in layers)
    enlarged = any(it.type in ("Interp", "Deconvolution") for it in layers)
    flat = any(it.type in ("InnerProduct", "Flatten") for it in kept)
    return (
        inputs == {INPUT}
        and computed[-1].type in _MAKING_SCORES
        and (enlarged or all(_keeps_size(it) for it in computed))
        and not (other_losses or flat)
    )


def reads_classes(layers: list[Message]) -> bool:
    """Whether the files say that its outputs are the scores of classes."""
    return any(it.type in (*_READERS, "ImageSampleData") for it in layers)


def _keeps_size(layer: Message) -> bool:
    if not (settings := window_settings(layer)):
        return bool(layer.type != "Pooling")
    return window_of(settings).stride == (1, 1)


def _body_and_scores(layers: list[Message]) -> tuple[list[Message], str]:
    """Layers that only read the result come off the end; a Softmax within the network stays."""
    body, read = [], []
    needed: set[str] = set()
    for layer in reversed(layers):
        if layer.type in _READERS and not needed.intersection(layer.top):
            read.append(layer.bottom[0])
        else:
            needed.update(layer.bottom)
            body.append(layer)
    body.reverse()
    return body, max(
        [*read, *unread(body)], key=lambda blob: len(ancestors(body, [blob])), default=""
    )


def segmenter(layers: list[Message]) -> tuple[Message, int]:
    """The network, and the `align` at which its scores line up with its input."""
    body, scores = _body_and_scores(layers)
    kept = ancestors(body, [scores])
    # A training network shrinks its labels instead of enlarging its scores.
    labels = [
        it.bottom[1] for it in layers if it.type == "SoftmaxWithLoss" and it.bottom[0] == scores
    ]
    for shrinking in ancestors(body, labels[:1])[-1:]:
        if shrinking.type == "Interp":
            zoom = {"zoom_factor": shrinking.interp_param.shrink_factor}
            kept.append(_layer(f"{scores}_interp", "Interp", [scores], interp_param=zoom))
    align = kept[-1].interp_param.zoom_factor
    if any(it.type == "Interp" and INPUT in it.bottom for it in kept):
        align *= 4  # the three scales of DeepLab v2
    rename_blob(kept, PROBABILITIES, f"{PROBABILITIES}_scores")
    softmax = _layer(PROBABILITIES, "Softmax", kept[-1].top[:1])
    return _network({INPUT: [1, 3, 513, 513]}, kept, softmax), align


def _layer(name: str, kind: str, bottom: Sequence[str], **settings: Any) -> Message:
    return caffe_pb2.LayerParameter(name=name, type=kind, bottom=bottom, top=[name], **settings)


def _network(inputs: dict[str, list[int]], body: list[Message], *ending: Message) -> Message:
    starts = (
        _layer(name, "Input", [], input_param={"shape": [{"dim": shape}]})
        for name, shape in inputs.items()
    )
    net = caffe_pb2.NetParameter(layer=[*starts, *(it for it in body if it.bottom), *ending])
    for layer in net.layer:
        for field in ("include", "exclude", "propagate_down"):
            layer.ClearField(field)
    return net
