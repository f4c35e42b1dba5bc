"""PASCAL VOC's average precision, in its 2007 form and in that of 2010 and later."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.inference.detections import Floats
from caffe_dcn.runtime._kernels import iou


class ImageResult(NamedTuple):
    id: str
    truth: Floats  # rows of label, x1, y1, x2, y2, whether it is left out of scores, crowd, area
    found: Floats  # rows of label, x1, y1, x2, y2, score, best first


class Curve(NamedTuple):
    recall: Floats
    precision: Floats

    def area(self) -> float:
        highest_beyond = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(np.diff(self.recall, prepend=0) @ highest_beyond)

    def eleven_points(self) -> float:
        # k * 0.1 rather than k / 10, as in the tools that published scores come from.
        levels = (self.precision[self.recall >= k * 0.1].max(initial=0) for k in range(11))
        return float(sum(levels) / 11)


def curves(results: Sequence[ImageResult], classes: int, threshold: float) -> list[Curve | None]:
    """One for each class but the background, or None for a class without objects."""
    outcomes = np.concatenate([_match(result, threshold) for result in results])
    found = np.concatenate([result.found for result in results])
    truth = np.concatenate([result.truth for result in results])
    objects = np.bincount(truth[truth[:, 5] == 0, 0].astype(int), minlength=classes)
    order = np.argsort(-found[:, 5], kind="stable")
    outcomes, labels = outcomes[order], found[order, 0]

    def curve(label: int) -> Curve:
        hits = np.cumsum(outcomes[(labels == label) & (outcomes >= 0)])
        return Curve(hits / objects[label], hits / np.arange(1, len(hits) + 1))

    return [curve(label) if objects[label] else None for label in range(1, classes)]


def _match(result: ImageResult, threshold: float) -> NDArray[np.int_]:
    """For each detection: 1 if it is right, 0 if wrong, and -1 if it counts for nothing."""
    _, truth, found = result
    outcomes = np.zeros(len(found), int)
    if len(truth) and len(found):
        overlaps = iou(found[:, 1:5], truth[:, 1:5]) * (found[:, :1] == truth[:, 0])
        close = np.flatnonzero(overlaps.max(1) >= threshold)
        nearest = overlaps[close].argmax(1)
        outcomes[close[np.unique(nearest, return_index=True)[1]]] = 1
        outcomes[close[truth[nearest, 5] != 0]] = -1
    return outcomes
