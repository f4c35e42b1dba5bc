"""Proposals and box decoding in ONNX. They follow include/caffe/kernels/boxes.hpp.

A box is a pair of corners, each with x and y along its last axis.
"""

from collections.abc import Callable

import numpy as np

from caffe_dcn.exporting.graph import Value
from caffe_dcn.exporting.map_layers import Converter, Layer
from caffe_dcn.runtime._kernels import anchor_shapes

Box = tuple[Value, Value]

_XY, _REST = [0, 1], [2, 3]


def _decode(reference: Box, deltas: Value, pixel_larger: bool) -> Box:
    first, last = reference
    size = last - first + 1.0
    centre = first + (size - 1.0) / 2.0 + deltas.pick(_XY, -1) * size
    reach = (size * deltas.pick(_REST, -1).op("Min", 6.9).op("Exp") - 1.0) / 2.0
    return centre - reach, centre + reach + float(pixel_larger)


def _image(info: Value) -> tuple[Value, Value]:
    """Its width and height, and its scale."""
    return info.reshape(3).pick([1, 0]), info.reshape(3).pick(2)


def _clipped(box: Box, size: Value) -> Value:
    return box[0].clamp(size - 1.0).op("Concat", box[1].clamp(size - 1.0), axis=-1)


def _decode_boxes(layer: Layer) -> Value:
    p, (rois, deltas, info) = layer.definition.decode_boxes_param, layer.bottoms
    size, scale = _image(info)
    deltas = deltas.reshape(0, -1, 4) * list(p.std or [1.0])
    first, last = (rois.reshape(-1, 1, 5).pick(it, -1) for it in ([1, 2], [3, 4]))
    if not p.py_faster_rcnn:
        return _clipped(_decode((first, last), deltas, False), size)
    first, last = _decode((first / scale, last / scale), deltas, True)
    stretch = size / (size / scale + 0.5).op("Floor").op("Max", 1.0)
    return _clipped((first * stretch, (last + 1.0) * stretch - 1.0), size)


def _proposal(layer: Layer) -> list[Value]:
    p, (probabilities, deltas, info) = layer.definition.proposal_param, layer.bottoms
    graph, (size, scale) = info.graph, _image(info)
    shapes = anchor_shapes(p.base_size, p.ratio, p.scale)
    classes = layer.shapes[0][1] // len(shapes)

    # Axes: anchor shape, cell, and x and y or the deltas.
    rows, columns = deltas.size(2).count_up().reshape(-1, 1), deltas.size(3).count_up()
    cells = graph.stack([columns + rows * 0.0, rows + columns * 0.0]).reshape(-1, 2)
    first, last = (cells * float(p.feat_stride) + shapes[:, None, it] for it in (_XY, _REST))
    decoded = _decode(
        (first, last), deltas.reshape(len(shapes), 4, -1).transpose(0, 2, 1), p.py_faster_rcnn
    )
    boxes = _clipped(decoded, size)
    usable = boxes.pick(_REST, -1) - boxes.pick(_XY, -1) + 1.0 >= scale * float(p.min_size)
    if not p.py_faster_rcnn:
        usable = usable & (cells < (size / float(p.feat_stride)).op("Floor").op("Max", 1.0))
    anchors = (usable.pick(0, -1) & usable.pick(1, -1)).reshape(-1).op("NonZero").reshape(-1)

    boxes, by_class = boxes.reshape(-1, 4), probabilities.reshape(classes, -1).transpose(1, 0)
    scores = by_class.pick(np.arange(1, classes), 1).total(1)
    count = anchors.op("Shape").op("Min", [p.pre_nms_topn])
    _, best = graph.several("TopK", [scores.pick(anchors), count], 2)
    anchors = anchors.pick(best)
    # ONNX's boxes do not include their last pixel. Ranks for scores keep the order of ties.
    ranked = (boxes.pick(anchors) + np.array([0, 0, 1.0, 1])).op("Unsqueeze", [0])
    ranks = anchors.size(0).count_up().op("Neg").op("Unsqueeze", [0, 1])
    kept = ranked.op("NonMaxSuppression", ranks, [p.post_nms_topn], [p.nms_thresh])
    anchors = anchors.pick(kept.pick(2, 1))

    def kept_rows(values: Value, stand_in: Value | np.ndarray) -> Value:
        """As in Caffe, one row stands in if none is kept."""
        joined = values.pick(anchors).op("Concat", stand_in, axis=0)
        return joined.op("Slice", [0], anchors.op("Shape").op("Max", [1]))

    whole = (size - 1.0).op("Pad", [3, 0]).reshape(1, 5)
    tops: list[Callable[[], Value]] = [
        lambda: kept_rows(boxes.op("Pad", [0, 1, 0, 0]), whole),
        lambda: kept_rows(scores.reshape(-1, 1), np.zeros((1, 1))),
        lambda: kept_rows(by_class, np.zeros((1, classes))),
    ]
    return [make() for make in tops[: len(layer.definition.top)]]


CONVERTERS: dict[str, Converter] = {"DecodeBoxes": _decode_boxes, "Proposal": _proposal}
