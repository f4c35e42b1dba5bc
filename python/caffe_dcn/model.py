"""What every trained model has: its run folder, and a network with checked weights."""

from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from caffe_dcn.devices import running_on
from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.images import Pixels, read_image, to_rgb
from caffe_dcn.pycaffe import caffe, caffe_pb2, read_prototxt
from caffe_dcn.run import DEPLOY_NET, Run
from caffe_dcn.weights.caffemodel import load_caffemodel

Photo = Pixels | Image.Image | str | PathLike[str]


class Model:
    def __init__(self, run: Run, weights: Path | None = None, gpu: int | None = None) -> None:
        self.run = run
        self.gpu = gpu
        self.classes = run.classes
        self.weights = weights or run.newest_weights()
        path = run.folder / DEPLOY_NET
        self.layers = read_prototxt(caffe_pb2.NetParameter(), path).layer
        with running_on(gpu), explaining(str(path), ValueError):
            self.net = caffe.Net(str(path), caffe.TEST)
            self.keep([])
            load_caffemodel(self.net, self.layers, self.weights)

    def keep(self, blobs: list[str]) -> None:
        """Lets these be read after a pass. The others share their memory."""
        self.net.reuse_memory([*self._needed_blobs(), *blobs])

    def _needed_blobs(self) -> list[str]:
        """Those that are read after a pass, besides the network's outputs."""
        return []

    def _feed(self, name: str, values: np.ndarray) -> None:
        self.net.blobs[name].reshape(*values.shape)
        self.net.blobs[name].data[...] = values


def pixels_of(image: Photo) -> Pixels:
    if isinstance(image, Image.Image):
        return to_rgb(image)
    if not isinstance(image, np.ndarray):
        return read_image(Path(image))
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or image.size == 0:
        raise DcnError(f"expected an (H, W, 3) uint8 RGB image, got {image.shape} {image.dtype}")
    return image
