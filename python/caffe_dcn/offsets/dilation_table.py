"""The paper's table of effective dilation, by the size of the object under a filter."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.images import Pixels, decode
from caffe_dcn.offsets.fields import Field, Sampler
from caffe_dcn.options import DETECTORS
from caffe_dcn.pycaffe import Message
from caffe_dcn.split import Split

SIZES = "small", "medium", "large", "background"
_AREA_LIMITS = 96**2, 224**2  # in pixels of the network's input


@dataclass
class LayerFigures:
    # For each of SIZES: the count of filters, and the sums of their dilations and of the squares.
    moments: NDArray[np.float64] = field(default_factory=lambda: np.zeros((3, len(SIZES))))
    samples: int = 0
    samples_on_map: int = 0

    def add(self, layer: Field, areas: NDArray[np.floating]) -> None:
        rows, columns = np.moveaxis(np.rint(layer.centres()).astype(int), -1, 0)
        area = areas[rows.clip(0, areas.shape[0] - 1), columns.clip(0, areas.shape[1] - 1)]
        sizes = np.where(np.isinf(area), SIZES.index("background"), np.digitize(area, _AREA_LIMITS))
        dilation, labelled = layer.effective_dilation(), ~np.isnan(area)
        for power in range(3):
            self.moments[power] += np.bincount(
                sizes[labelled], dilation[labelled] ** power, len(SIZES)
            )
        self.samples += layer.on_map().size
        self.samples_on_map += int(layer.on_map().sum())

    def cells(self) -> Iterator[str]:
        for count, total, squares in self.moments.T:
            mean = total / max(count, 1)
            yield f"{mean:.1f} ± {max(squares / count - mean**2, 0) ** 0.5:.1f}" if count else "-"

    @property
    def share_off_map(self) -> float:
        return 1 - self.samples_on_map / self.samples


def report(sampler: Sampler, split: str, data: Path | None) -> Iterator[str]:
    """The lines of the table, and then any warnings."""
    run = sampler.model.run
    dataset = (open_boxes if run.model in DETECTORS else open_masks)(data) if data else None
    figures = measure(sampler, Split(run, split, dataset))
    width = max(map(len, ["layer", *figures]))
    rows = {"layer": SIZES} | {name: tuple(it.cells()) for name, it in reversed(figures.items())}
    for name, cells in rows.items():
        yield name.ljust(width) + "".join(cell.rjust(13) for cell in cells)
    for name, layer in figures.items():
        if layer.share_off_map > 0.5:
            yield (
                f"Warning: {layer.share_off_map:.0%} of the samples of {name} lie off its map. "
                "The images may be too small for it, or its offsets' rate too high."
            )


def measure(sampler: Sampler, split: Split) -> dict[str, LayerFigures]:
    figures: dict[str, LayerFigures] = defaultdict(LayerFigures)
    run = sampler.model.run
    for record, rgb in split.images("Measuring"):
        height, width = run.preprocessing.scaled_size(rgb.shape[0], rgb.shape[1])
        areas: NDArray[Any] = (
            _mask_areas(record, split.classes) if record.mask else _box_areas(record, rgb)
        )
        areas = cv2.resize(
            areas * (height * width / areas.size), (width, height), interpolation=cv2.INTER_NEAREST
        )
        for layer in sampler.run(rgb):
            figures[layer.name].add(layer, areas)
    return figures


def _box_areas(record: Message, rgb: Pixels) -> NDArray[np.floating]:
    """At each pixel, that of the smallest box around it; infinite for the background."""
    areas = np.full(rgb.shape[:2], np.inf, np.float32)
    for it in record.object:
        x1, y1, x2, y2 = (max(round(side), 0) for side in (it.x1, it.y1, it.x2 + 1, it.y2 + 1))
        areas[y1:y2, x1:x2] = np.minimum(areas[y1:y2, x1:x2], (x2 - x1) * (y2 - y1))
    return areas


def _mask_areas(record: Message, classes: list[str]) -> NDArray[np.floating]:
    """The same for the box around a connected region of one class; NaN where it is unlabelled."""
    mask = decode(record.mask, "L")
    areas = np.where(mask == IGNORED, np.nan, np.inf).astype(np.float32)
    for label in np.unique(mask).tolist():
        if label != IGNORED and classes[label].lower() != "background":
            _, regions, sides, _ = cv2.connectedComponentsWithStats(
                (mask == label).astype(np.uint8)
            )
            boxes = sides[:, cv2.CC_STAT_WIDTH] * sides[:, cv2.CC_STAT_HEIGHT]
            np.copyto(areas, boxes[regions], where=mask == label)
    return areas
