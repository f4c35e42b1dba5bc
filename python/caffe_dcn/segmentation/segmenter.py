"""A trained segmentation model."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from caffe_dcn.devices import running_on
from caffe_dcn.images import Pixels
from caffe_dcn.model import Model, Photo, pixels_of
from caffe_dcn.networks.blocks import INPUT, PROBABILITIES
from caffe_dcn.networks.wiring import producer
from caffe_dcn.segmentation.crf import TunedCrf, dense_crf

Planes = NDArray[np.float32]


class Segmenter(Model):
    """Call it with a file name, a Pillow image or an (H, W, 3) uint8 RGB array."""

    def __call__(self, image: Photo, crf: bool = False) -> Pixels:
        """The class index of each pixel, of shape (H, W)."""
        rgb = pixels_of(image)
        scores = self.scores(rgb)
        return best_class(self.refined(rgb, scores) if crf else scores, rgb)

    def probabilities(self, image: Photo, crf: bool = False) -> Planes:
        """Each class's probability at each pixel, of shape (classes, H, W)."""
        rgb = pixels_of(image)
        planes = self.refined(rgb, self.scores(rgb)) if crf else self._forward(rgb, PROBABILITIES)
        return np.stack([_resize(plane, rgb) for plane in planes])

    def scores(self, rgb: Pixels) -> Planes:
        """Before the softmax, at the size that the network sees. The next call overwrites them."""
        return self._forward(rgb, *self._needed_blobs())

    def refined(
        self, rgb: Pixels, scores: Planes, settings: dict[str, float] | None = None
    ) -> Planes:
        """Probabilities after the CRF. At the network's size, its widths suit any photo."""
        settings = settings or TunedCrf.read(self.run).settings
        return dense_crf(self.run.preprocessing.scaled(rgb), scores, **settings)  # type: ignore[arg-type]

    def _needed_blobs(self) -> list[str]:
        return [layer.bottom[0] for layer in self.layers if layer.name == PROBABILITIES]

    def _forward(self, rgb: Pixels, blob: str) -> Planes:
        preprocessing = self.run.preprocessing
        height, width = preprocessing.scaled_size(rgb.shape[0], rgb.shape[1])
        with running_on(self.gpu):
            self._feed(INPUT, preprocessing(rgb)[None])
            last = producer(self.layers, blob).name
            planes: Planes = self.net.forward(end=last)[blob][0, :, :height, :width]
        return planes


def best_class(planes: Iterable[Planes], like: Pixels) -> Pixels:
    # One class at a time: all of them at a photo's full size could fill the memory.
    best = np.full(like.shape[:2], -np.inf, np.float32)
    mask = np.zeros(like.shape[:2], np.uint8)
    for index, plane in enumerate(planes):
        score = _resize(plane, like)
        np.copyto(mask, index, where=score > best)
        np.maximum(best, score, out=best)
    return mask


def _resize(plane: Planes, like: Pixels) -> Planes:
    return np.asarray(cv2.resize(plane, (like.shape[1], like.shape[0])), np.float32)
