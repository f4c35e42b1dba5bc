"""A trained segmentation model."""

from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.images import Pixels, read_image, to_rgb
from caffe_dcn.networks.deeplab import INPUT, PROBABILITIES, SCORES
from caffe_dcn.pycaffe import caffe, caffe_pb2, read_prototxt
from caffe_dcn.run import DEPLOY_NET, Run
from caffe_dcn.weights.caffemodel import load_caffemodel

Photo = Pixels | Image.Image | str | PathLike[str]


class Segmenter:
    """Call it with a file name, a Pillow image or an (H, W, 3) uint8 RGB array."""

    def __init__(self, run: Run, weights: Path | None = None) -> None:
        self.run = run
        self.classes = run.classes
        self.weights = weights or run.newest_weights()
        definition = run.folder / DEPLOY_NET
        read_prototxt(caffe_pb2.NetParameter(), definition)  # Caffe would abort on a typo
        with explaining(str(definition), ValueError):
            self.net = caffe.Net(str(definition), caffe.TEST)
        load_caffemodel(self.net, self.weights)

    def __call__(self, image: Photo) -> Pixels:
        """The class index of each pixel, of shape (H, W)."""
        rgb = _pixels(image)
        # One class at a time: all of them at a photo's full size could fill the memory.
        best = np.full(rgb.shape[:2], -np.inf, np.float32)
        mask = np.zeros(rgb.shape[:2], np.uint8)
        for index, plane in enumerate(self._forward(rgb, SCORES)):
            score = _resize(plane, rgb)
            np.copyto(mask, index, where=score > best)
            np.maximum(best, score, out=best)
        return mask

    def probabilities(self, image: Photo) -> NDArray[np.float32]:
        """Each class's probability at each pixel, of shape (classes, H, W)."""
        rgb = _pixels(image)
        return np.stack([_resize(plane, rgb) for plane in self._forward(rgb, PROBABILITIES)])

    def _forward(self, rgb: Pixels, layer: str) -> NDArray[np.float32]:
        data = self.run.preprocessing(rgb)
        self.net.blobs[INPUT].reshape(1, *data.shape)
        self.net.blobs[INPUT].data[0] = data
        planes: NDArray[np.float32] = self.net.forward(end=layer)[layer][0]
        return planes


def _resize(plane: NDArray[np.float32], like: Pixels) -> NDArray[np.float32]:
    return np.asarray(cv2.resize(plane, (like.shape[1], like.shape[0])), np.float32)


def _pixels(image: Photo) -> Pixels:
    if isinstance(image, Image.Image):
        return to_rgb(image)
    if not isinstance(image, np.ndarray):
        return read_image(Path(image))
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or image.size == 0:
        raise DcnError(f"expected an (H, W, 3) uint8 RGB image, got {image.shape} {image.dtype}")
    return image
