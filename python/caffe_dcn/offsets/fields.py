"""Where the deformable convolutions of a model sample, on one image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.inference.detector import Detector
from caffe_dcn.inference.segmenter import Segmenter
from caffe_dcn.networks.blocks import INPUT
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import Pixels
from caffe_dcn.runtime.pycaffe import Message
from caffe_dcn.runtime.wiring import DEFORMABLE, window_of, window_settings

Points = NDArray[np.floating]  # with y and x along the last axis


def _cells(size: Sequence[int]) -> Points:
    return np.moveaxis(np.indices(size, np.float64), 0, -1)


@dataclass(frozen=True)
class Grid:
    """Cell i of a map looks at pixel stride * i + start of the network's input."""

    stride: Points
    start: Points

    def pixels(self, cells: Points) -> Points:
        return cells * self.stride + self.start

    def cells(self, pixels: Points) -> Points:
        return (pixels - self.start) / self.stride


@dataclass(frozen=True)
class Field:
    name: str
    input_grid: Grid
    output_grid: Grid
    input_size: tuple[int, int]
    samples: Points  # (groups, kernel rows, kernel columns, rows, columns, 2), in input cells
    starts: Points  # where each group's would lie without offsets

    def centres(self) -> Points:
        """Of each output, in pixels."""
        return self.output_grid.pixels(_cells(self.samples.shape[3:5]))

    def nearest_outputs(self, pixels: Points) -> NDArray[np.int_]:
        return np.rint(self.output_grid.cells(pixels)).astype(int)

    def effective_dilation(self) -> Points:
        """The mean distance between adjacent samples of each output; NaN for a single tap."""
        steps = (np.linalg.norm(np.diff(self.samples, axis=axis), axis=-1) for axis in (1, 2))
        distances = np.concatenate([it.reshape(-1, *it.shape[3:]) for it in steps])
        return distances.mean(0) if len(distances) else np.full(distances.shape[1:], np.nan)

    def on_map(self, points: Points) -> NDArray[np.bool_]:
        return np.asarray(((points > -1) & (points < self.input_size)).all(-1))


def _grids(layers: Sequence[Message]) -> dict[str, Grid]:
    """Of the blobs that windows alone lead to, so not of DeepLab v2's smaller copies."""
    grids = {INPUT: Grid(np.ones(2), np.zeros(2))}
    for layer in layers:
        if not layer.bottom or layer.bottom[0] not in grids:
            continue
        if layer.type in ("Interp", "Deconvolution") or layer.type.endswith("ROIPooling"):
            continue
        grid = grids[layer.bottom[0]]
        if settings := window_settings(layer):
            kernel, stride, pad, dilation = map(np.array, window_of(settings))
            grid = Grid(grid.stride * stride, grid.pixels((kernel - 1) * dilation / 2 - pad))
        grids.update(dict.fromkeys(layer.top, grid))
    return grids


class Sampler:
    """Has a model keep the blobs that say where it samples."""

    def __init__(self, model: Segmenter | Detector) -> None:
        self.model, self._grids = model, _grids(model.layers)
        self._layers = [
            it for it in model.layers if it.type == DEFORMABLE and it.top[0] in self._grids
        ]
        self.poolings = [
            it for it in model.layers if it.type == "DeformablePSROIPooling" and len(it.bottom) == 3
        ]
        if not self._layers and not self.poolings:
            raise DcnError(f"{model.run.folder} has no deformable layer")
        model.keep(
            [it.bottom[1] for it in self._layers]
            + [blob for it in self.poolings for blob in it.bottom[1:]]
        )

    def fields(self) -> list[Field]:
        """Of the image that the model ran on last."""
        return list(map(self._field, self._layers))

    def run(self, rgb: Pixels) -> list[Field]:
        self.model.scores(rgb) if isinstance(self.model, Segmenter) else self.model(rgb)
        return self.fields()

    def _field(self, layer: Message) -> Field:
        blobs, window = self.model.net.blobs, window_of(layer.deformable_convolution_param)
        offset = blobs[layer.bottom[1]].data[0]
        size = offset.shape[1:]
        moves = np.moveaxis(offset.reshape(-1, *window.kernel, 2, *size), 3, -1)
        taps = _cells(window.kernel)[:, :, None, None] * window.dilation
        corners = _cells(size) * window.stride - window.pad
        _, _, height, width = blobs[layer.bottom[0]].shape
        grids = self._grids[layer.bottom[0]], self._grids[layer.top[0]]
        return Field(layer.name, *grids, (height, width), corners + taps + moves, corners + taps)


def trace(fields: Sequence[Field], pixel: Points, group: int = 0) -> tuple[Points, Points]:
    """The unit of the last layer nearest a pixel, and the samples behind it through all layers.

    As in the paper's figure, a sample leads on through the output nearest to it.
    """
    last = np.subtract(fields[-1].samples.shape[3:5], 1)
    unit = fields[-1].output_grid.pixels(np.clip(fields[-1].nearest_outputs(pixel), 0, last))
    points = unit[None]
    for field in reversed(fields):
        outputs = field.nearest_outputs(points)
        rows, columns = outputs[((outputs >= 0) & (outputs < field.samples.shape[3:5])).all(1)].T
        samples = field.samples[group][:, :, rows, columns].reshape(-1, 2)
        points = field.input_grid.pixels(samples[np.isfinite(samples).all(1)])
    return unit, points
