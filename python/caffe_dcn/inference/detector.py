"""A trained detection model."""

from collections.abc import Sequence
from dataclasses import replace
from operator import index
from pathlib import Path

import numpy as np

from caffe_dcn.datasets.dataset import Size
from caffe_dcn.inference.detections import Candidates, Detection, Floats, select
from caffe_dcn.inference.model import Model, Photo
from caffe_dcn.networks.blocks import INPUT
from caffe_dcn.networks.heads.detectors import BOXES, CLASS_PROBABILITIES
from caffe_dcn.networks.heads.rpn import IMAGE_INFO, ROIS
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.errors import DcnError, explaining, flag
from caffe_dcn.runtime.images import Pixels
from caffe_dcn.runtime.run_files import PROPOSER

_MAX_SCALE = 2**14


class Detector(Model):
    """Call it with a file name, a Pillow image or an (H, W, 3) uint8 RGB array."""

    _BLOBS = CLASS_PROBABILITIES, INPUT, IMAGE_INFO, ROIS

    def __init__(self, run: Run, weights: Path | None = None, gpu: int | None = None) -> None:
        super().__init__(run, weights, gpu)
        fixed = ROIS in self.net.inputs
        self._proposer = Detector(Run.open(run.folder / PROPOSER), gpu=gpu) if fixed else None

    def __call__(
        self,
        image: Photo,
        min_score: float = 0.5,
        scales: Sequence[int] = (),
        box_average: bool = False,
        limit: int = 300,
    ) -> list[Detection]:
        """The objects, best first. `scales` are short sides to try instead of the usual one.

        With `box_average`, boxes are refined a second time and then vote on their place.
        """
        with explaining(
            "min_score, limit and scales must be numbers, the last two whole", TypeError
        ):
            min_score, limit, scales = min_score + 0.0, index(limit), list(map(index, scales))
        in_range = np.ndim(min_score) == 0 and np.isreal(min_score) and 0 <= min_score <= 1
        if not in_range or limit < 1 or not all(1 <= side <= _MAX_SCALE for side in scales):
            raise DcnError(
                f"min_score must be from 0 to 1, limit at least 1, "
                f"and scales from 1 to {_MAX_SCALE}"
            )
        box_average, rgb = flag("box_average", box_average), self.pixels(image)
        proposals = self._proposer.proposals(rgb) if self._proposer else None
        rounds = []
        for preprocessing in [self._at_scale(it) for it in scales] or [self.run.preprocessing]:
            with self._running():
                size = self._feed_image(rgb, preprocessing)
                if proposals is not None:
                    self._feed_regions(_rescale(proposals, _size(rgb), size))
                self.net.forward()
                found = [self._candidates()]
                if box_average and BOXES in self.net.blobs:
                    found.append(self._refine(found[0]))
            rounds += [it._replace(boxes=_rescale(it.boxes, size, _size(rgb))) for it in found]
        return select(rounds, self.classes, min_score, limit, box_average)

    def proposals(self, image: Photo) -> Floats:
        """The regions that the head would score, best first, of shape (R, 4)."""
        rgb = self.pixels(image)
        if self._proposer:
            return self._proposer.proposals(rgb)
        with self._running():
            size = self._feed_image(rgb, self.run.preprocessing)
            self.net.forward(end=ROIS)
            return _rescale(self.net.blobs[ROIS].data[:, 1:], size, _size(rgb))

    def _needed_blobs(self) -> list[str]:
        """The maps that the region head reads, so that it can run again by itself."""
        start = [layer.name for layer in self.layers].index(ROIS) + 1
        made = {top for layer in self.layers[:start] for top in layer.top}
        return sorted(made & {bottom for layer in self.layers[start:] for bottom in layer.bottom})

    def _at_scale(self, short_side: int) -> Preprocessing:
        usual = self.run.preprocessing
        long_side = round(usual.max_long_side * short_side / (usual.short_side or short_side))
        return replace(usual, short_side=short_side, max_long_side=long_side)

    def _feed_image(self, rgb: Pixels, preprocessing: Preprocessing) -> Size:
        data = preprocessing(rgb)
        _, height, width = data.shape
        self._feed(INPUT, data[None])
        self._feed(IMAGE_INFO, np.array([[height, width, height / len(rgb)]]))
        return height, width

    def _feed_regions(self, boxes: Floats) -> None:
        self._feed(ROIS, np.pad(boxes, [(0, 0), (1, 0)]))

    def _candidates(self) -> Candidates:
        blobs = self.net.blobs
        boxes = blobs[BOXES].data if BOXES in blobs else blobs[ROIS].data[:, None, 1:]
        if boxes.shape[1] == 2:  # the background's, and one for all objects
            boxes = boxes[:, 1:]
        return Candidates(self._output(CLASS_PROBABILITIES).copy(), boxes.copy())

    def _refine(self, first: Candidates) -> Candidates:
        """Scores the box of each region's likeliest class as a region itself."""
        likeliest = np.minimum(first.probabilities[:, 1:].argmax(1) + 1, first.boxes.shape[1] - 1)
        self._feed_regions(first.boxes[np.arange(len(likeliest)), likeliest])
        names = list(self.net.layer_dict)
        self.net.forward(start=names[names.index(ROIS) + 1])
        return self._candidates()


def _size(rgb: Pixels) -> Size:
    return rgb.shape[0], rgb.shape[1]


def _rescale(boxes: Floats, old: Size, new: Size) -> Floats:
    """It is the outer edges of the pixels that scale, as in the data layer."""
    ends, sides = np.array([0, 0, 1, 1]), np.tile(new[::-1], 2)
    scaled: Floats = np.clip((boxes + ends) * (sides / np.tile(old[::-1], 2)) - ends, 0, sides - 1)
    # Less than a pixel of the input can shrink to a reversed box.
    scaled[..., 2:] = np.maximum(scaled[..., 2:], scaled[..., :2])
    return scaled
