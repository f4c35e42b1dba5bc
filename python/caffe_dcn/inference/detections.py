"""What a detector finds, and how it is chosen from the network's many boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.runtime._kernels import iou, nms

Floats = NDArray[np.floating]

LEAST_SCORE = 0.001
"""Scoring takes detections down to here."""

_NMS_IOU, _VOTING_IOU = 0.3, 0.5


class Detection(NamedTuple):
    name: str
    label: int  # the index of the name among the model's classes
    score: float
    box: tuple[float, float, float, float]  # x1, y1, x2, y2; pixels from 0, both ends included


class Candidates(NamedTuple):
    probabilities: Floats  # (regions, classes)
    boxes: Floats  # (regions, classes, 4), or (regions, 1, 4) if all classes share one


def select(
    rounds: Sequence[Candidates], classes: Sequence[str], min_score: float, limit: int, vote: bool
) -> list[Detection]:
    """Suppresses overlaps within each class, and keeps the best `limit` and any tied with them."""
    probabilities, boxes = map(np.concatenate, zip(*rounds, strict=True))
    boxes = np.broadcast_to(boxes, (*probabilities.shape, 4))
    # Boxes too weak to report still have a vote.
    usable = (probabilities > min(min_score, LEAST_SCORE)) & np.isfinite(boxes.sum(2))
    found = []
    for label in np.flatnonzero(probabilities.max(0) >= min_score).tolist():
        if label == 0:
            continue
        scores, own = probabilities[usable[:, label], label], boxes[usable[:, label], label]
        kept = nms(own, scores, _NMS_IOU)[:limit]
        kept = kept[scores[kept] >= min_score]
        chosen = _vote(own[kept], own, scores) if vote else own[kept]
        found.append(np.column_stack([np.full(len(kept), label), scores[kept], chosen]))
    rows = np.concatenate(found) if found else np.empty((0, 6))
    rows = rows[np.argsort(-rows[:, 1], kind="stable")]
    if len(rows) > limit:
        rows = rows[rows[:, 1] >= rows[limit - 1, 1]]
    return [
        Detection(classes[int(label)], int(label), score, (x1, y1, x2, y2))
        for label, score, x1, y1, x2, y2 in rows.tolist()
    ]


def _vote(kept: Floats, voters: Floats, scores: Floats) -> Floats:
    weights = (iou(kept, voters) >= _VOTING_IOU) * scores
    total = weights.sum(1, keepdims=True)
    # A box without area overlaps nothing, not even itself.
    averaged: Floats = np.divide(weights @ voters, total, out=kept.astype(float), where=total > 0)
    return averaged
