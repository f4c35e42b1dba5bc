"""Intersection over union, from one confusion matrix over a whole split."""

import numpy as np

from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.runtime.images import Pixels


class Confusion:
    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, classes), np.int64)  # truth by prediction

    def add(self, truth: Pixels, prediction: Pixels) -> None:
        scored = truth != IGNORED
        pairs = truth[scored].astype(np.intp) * len(self.counts) + prediction[scored]
        self.counts += np.bincount(pairs, minlength=self.counts.size).reshape(self.counts.shape)

    def iou(self) -> list[float | None]:
        """In percent. None for a class that is neither present nor predicted."""
        hits = self.counts.diagonal()
        unions = self.counts.sum(0) + self.counts.sum(1) - hits
        pairs = zip(hits.tolist(), unions.tolist(), strict=True)
        return [100 * hit / union if union else None for hit, union in pairs]
