"""Gives a fork's network the inputs and outputs that our tools expect."""

from collections.abc import Sequence
from typing import Any

from caffe_dcn.errors import DcnError
from caffe_dcn.networks.blocks import INPUT, PROBABILITIES
from caffe_dcn.networks.detectors import BOXES, CLASS_PROBABILITIES, DELTA_DEVIATIONS
from caffe_dcn.networks.rpn import IMAGE_INFO, ROIS
from caffe_dcn.networks.wiring import ancestors, descendants, rename_blob, unread
from caffe_dcn.pycaffe import Message, caffe_pb2

# These read a network's result, and are no part of it.
_READERS = "Accuracy", "ArgMax", "DenseCRF", "SmoothL1Loss", "Softmax", "SoftmaxWithLoss"


def detector(layers: list[Message], normalised: bool) -> Message:
    """From a test or a training network. The regressor is `normalised` if it is to train on."""
    (proposal, *others) = (it for it in layers if it.type == "Proposal")
    if others:
        raise DcnError("only a detector with one Proposal layer is matched")
    rename_blob(layers, proposal.top[0], ROIS)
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
    decoding |= {"std": DELTA_DEVIATIONS} if normalised else {}
    return _network(
        {INPUT: [1, 3, 600, 1000], IMAGE_INFO: [1, 3]},
        ancestors(layers, [*scores, *deltas]),
        _layer("cls_score_rows", "Flatten", scores[:1]),
        _layer(CLASS_PROBABILITIES, "Softmax", ["cls_score_rows"]),
        _layer(BOXES, "DecodeBoxes", [ROIS, deltas[0], IMAGE_INFO], decode_boxes_param=decoding),
    )


def segmenter(layers: list[Message]) -> tuple[Message, int]:
    """The network, and the `align` at which its scores line up with its input."""
    read = [it.bottom[0] for it in layers if it.type in _READERS]
    body = [it for it in layers if it.type not in _READERS]
    scores = max([*read, *unread(body)], key=lambda blob: len(ancestors(body, [blob])))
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
