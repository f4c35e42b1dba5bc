"""A trained segmentation model."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from caffe_dcn.inference.crf import dense_crf
from caffe_dcn.inference.model import Model, Photo
from caffe_dcn.inference.tuned_crf import TunedCrf
from caffe_dcn.networks.blocks import INPUT, PROBABILITIES
from caffe_dcn.runtime.errors import DcnError, explaining, flag
from caffe_dcn.runtime.images import Pixels
from caffe_dcn.runtime.run_files import CRF
from caffe_dcn.runtime.wiring import producer

Planes = NDArray[np.float32]


class Segmenter(Model):
    """Call it with a file name, a Pillow image or an (H, W, 3) uint8 RGB array."""

    _BLOBS = PROBABILITIES, INPUT

    def __call__(self, image: Photo, crf: bool = False) -> Pixels:
        """The class index of each pixel, of shape (H, W)."""
        rgb = self.pixels(image)
        if flag("crf", crf):
            return best_class(self.refined(rgb, self.scores(rgb)), rgb)
        with self._running():
            return best_class(self._forward(rgb, self._scores_blob), rgb)

    def probabilities(self, image: Photo, crf: bool = False) -> Planes:
        """Each class's probability at each pixel, of shape (classes, H, W)."""
        rgb = self.pixels(image)
        if flag("crf", crf):
            return _resized(self.refined(rgb, self.scores(rgb)), rgb)
        with self._running():
            return _resized(self._forward(rgb, PROBABILITIES), rgb)

    def scores(self, image: Photo) -> Planes:
        """Before the softmax, at the size that the network sees."""
        rgb = self.pixels(image)
        with self._running():
            return self._forward(rgb, self._scores_blob).copy()

    def refined(
        self, rgb: Pixels, scores: Planes, settings: dict[str, float] | None = None
    ) -> Planes:
        """Probabilities after the CRF. At the network's size, its widths suit any photo."""
        settings = settings or self.tuned_crf().settings
        with explaining("the CRF cannot run", ValueError, MemoryError):
            return dense_crf(self.run.preprocessing.scaled(rgb), scores, **settings)  # type: ignore[arg-type]

    def tuned_crf(self) -> TunedCrf:
        tuned = TunedCrf.read(self.run)
        if tuned.weights and tuned.weights != self.weights_digest:
            raise DcnError(
                f"{self.run.folder / CRF} was tuned for other weights than {self.weights}. "
                "Run tune-crf again, or delete it to use the CRF's defaults"
            )
        return tuned

    @property
    def _scores_blob(self) -> str:
        return str(producer(self.layers, PROBABILITIES).bottom[0])

    def _needed_blobs(self) -> list[str]:
        return [self._scores_blob]

    def _forward(self, rgb: Pixels, blob: str) -> Planes:
        """The next pass overwrites them."""
        preprocessing = self.run.preprocessing
        height, width = preprocessing.scaled_size(rgb.shape[0], rgb.shape[1])
        self._feed(INPUT, preprocessing(rgb)[None])
        self.net.forward(end=producer(self.layers, blob).name)
        planes = self._output(blob)[0, :, :height, :width]
        if planes.shape[1:] != (height, width):
            raise DcnError(
                f"the network gives {planes.shape[1:]} scores for {height, width} pixels"
            )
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


def _resized(planes: Planes, like: Pixels) -> Planes:
    return np.stack([_resize(plane, like) for plane in planes])


def _resize(plane: Planes, like: Pixels) -> Planes:
    return np.asarray(cv2.resize(plane, (like.shape[1], like.shape[0])), np.float32)
