"""What every trained model has: its run folder, and a network with checked weights."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet

import numpy as np
from PIL import Image

from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.devices import running_on
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.images import Pixels, read_image, to_rgb
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2, read_prototxt
from caffe_dcn.runtime.run_files import DEPLOY_NET, MANIFEST
from caffe_dcn.weights.caffemodel import load_caffemodel

Photo = Pixels | Image.Image | str | os.PathLike[str]

_models: WeakSet[Model] = WeakSet()


class Model:
    """Threads that share one take turns."""

    _BLOBS: ClassVar[tuple[str, ...]]  # those that it must have; the first has the classes

    def __init__(self, run: Run, weights: Path | None = None, gpu: int | None = None) -> None:
        self.run = run
        self.gpu = gpu
        self.classes = run.classes
        self.weights = weights or run.newest_weights()
        self._turn = threading.RLock()
        _models.add(self)
        path = run.folder / DEPLOY_NET
        self.layers = read_prototxt(caffe_pb2.NetParameter(), path).layer
        with self._running(str(path)):
            self.net = caffe.Net(os.fsencode(path), caffe.TEST)
            self._require_fit(path)
            self.keep([])
            load_caffemodel(self.net, self.layers, self.weights)

    def keep(self, blobs: list[str]) -> None:
        """Lets these be read after a pass. The others share their memory."""
        with self._turn, explaining("keep takes a list of blobs' names", ValueError, TypeError):
            self.net.reuse_memory([*self._needed_blobs(), *blobs])

    @cached_property
    def weights_digest(self) -> str:
        with explaining(f"cannot read {self.weights}", OSError), self.weights.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def pixels(self, image: Photo) -> Pixels:
        """Any kind of photo as an (H, W, 3) uint8 RGB array."""
        levels = self.run.preprocessing.levels
        if isinstance(image, Image.Image):
            with explaining("cannot read the image", Exception):
                return to_rgb(image, levels)
        if not isinstance(image, np.ndarray):
            with explaining("expected a file name, a Pillow image or an array", TypeError):
                return read_image(Path(image), levels)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or image.size == 0:
            raise DcnError(
                f"expected an (H, W, 3) uint8 RGB image, got {image.shape} {image.dtype}"
            )
        return image

    def _require_fit(self, deploy: Path) -> None:
        manifest = self.run.folder / MANIFEST
        if missing := [name for name in self._BLOBS if name not in self.net.blobs]:
            raise DcnError(f"{manifest} says {self.run.model}, but {deploy} has no '{missing[0]}'")
        if (outputs := list(self.net.blobs[self._BLOBS[0]].shape)[1:2]) != [len(self.classes)]:
            raise DcnError(
                f"{manifest} names {len(self.classes)} classes, but {deploy} has {outputs}"
            )

    @contextmanager
    def _running(self, doing: str = "the network cannot run on this image") -> Iterator[None]:
        with self._turn, running_on(self.gpu), explaining(doing, ValueError, MemoryError):
            yield

    def _needed_blobs(self) -> list[str]:
        """Those that are read after a pass, besides the network's outputs."""
        return []

    def _feed(self, name: str, values: np.ndarray) -> None:
        self.net.blobs[name].reshape(*values.shape)
        self.net.blobs[name].data[...] = values

    def _output(self, name: str) -> np.ndarray:
        values: np.ndarray = self.net.blobs[name].data
        if values.size and np.isnan(values.max()):
            raise DcnError(f"{self.weights} gives NaN on this image; use an earlier snapshot")
        return values


def _free_turns() -> None:
    """A thread that was in a call at the fork does not exist in the child."""
    for model in _models:
        model._turn = threading.RLock()


os.register_at_fork(after_in_child=_free_turns)
