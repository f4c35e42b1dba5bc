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
from caffe_dcn.datasets.dataset import IGNORED, is_background
from caffe_dcn.offsets.fields import Field, Sampler
from caffe_dcn.recipes.models import detects
from caffe_dcn.runs.split import Split
from caffe_dcn.runtime.images import Pixels, decode
from caffe_dcn.runtime.pycaffe import Message

SIZES = "small", "medium", "large", "background"
_PAPERS_LIMITS = 96**2, 224**2  # of the area, in pixels of the network's input


@dataclass
class _LayerFigures:
    # A row for each object: its area, its filters, and the sums of their dilations and squares.
    objects: list[NDArray[np.float64]] = field(default_factory=list)
    samples: int = 0
    off_map: int = 0
    began_on_map: int = 0
    left_map: int = 0

    def add(self, layer: Field, areas: NDArray[np.floating]) -> None:
        rows, columns = np.moveaxis(np.rint(layer.centres()).astype(int), -1, 0)
        area = areas[rows.clip(0, areas.shape[0] - 1), columns.clip(0, areas.shape[1] - 1)]
        dilation = layer.effective_dilation()
        counted = ~np.isnan(area + dilation)
        distinct, owners = np.unique(area[counted], return_inverse=True)
        sums = (np.bincount(owners, dilation[counted] ** n, len(distinct)) for n in range(3))
        self.objects.append(np.column_stack([distinct, *sums]))
        off, began = ~layer.on_map(layer.samples), layer.on_map(layer.starts)
        self.samples += off.size
        self.off_map += int(off.sum())
        self.began_on_map += int(began.sum()) * len(off)
        self.left_map += int((off & began).sum())

    def areas(self) -> NDArray[np.float64]:
        return np.concatenate(self.objects)[:, 0]

    def figures(self, limits: tuple[float, float]) -> dict[str, Any]:
        objects = np.concatenate(self.objects)
        sizes = np.digitize(objects[:, 0], [*limits, np.inf])
        figures: dict[str, Any] = dict.fromkeys(SIZES)
        for size in np.unique(sizes).tolist():
            count, total, squares = objects[sizes == size, 1:].sum(0).tolist()
            deviation = max(squares / count - (total / count) ** 2, 0) ** 0.5
            figures[SIZES[size]] = {"mean": total / count, "std": deviation, "filters": int(count)}
        left = self.left_map / max(self.began_on_map, 1)
        return figures | {"off_map": self.off_map / self.samples, "left_map": left}


def report(sampler: Sampler, split: str, data: Path | None) -> dict[str, Any]:
    """What `--json` prints."""
    run = sampler.model.run
    dataset = (open_boxes if detects(run.model) else open_masks)(data) if data else None
    images = Split(run, split, dataset)
    layers = _measure(sampler, images)
    areas = max((it.areas() for it in layers.values()), key=len, default=np.empty(0))
    areas = areas[np.isfinite(areas)]
    limits: tuple[float, float] = _PAPERS_LIMITS
    if by_thirds := 0 < len(np.unique(np.digitize(areas, limits))) < 3:
        limits = float(np.quantile(areas, 1 / 3)), float(np.quantile(areas, 2 / 3))
    return {
        "layers": {name: it.figures(limits) for name, it in reversed(layers.items())},
        "grouping": "thirds" if by_thirds else "paper",
        "limits": limits,
        "images": len(images),
    }


def table(report: dict[str, Any]) -> Iterator[str]:
    """The report's lines for people."""
    layers = report["layers"]
    width = max(map(len, ["layer", *layers]))
    yield "layer".ljust(width) + "".join(size.rjust(13) for size in SIZES)
    for name, layer in layers.items():
        cells = (
            f"{it['mean']:.1f} ± {it['std']:.1f}" if it else "-" for it in map(layer.get, SIZES)
        )
        yield name.ljust(width) + "".join(cell.rjust(13) for cell in cells)
    if report["grouping"] == "thirds":
        low, high = (area**0.5 for area in report["limits"])
        yield (
            "The objects do not fill the paper's three sizes, so these are thirds of them, "
            f"divided at {low:.0f}x{low:.0f} and {high:.0f}x{high:.0f} pixels."
        )
    for name, layer in layers.items():
        if layer["off_map"] > 0.5:
            yield (
                f"Warning: {layer['off_map']:.0%} of the samples of {name} lie off its map. "
                "The images may be too small for it, or its offsets' rate too high."
            )


def _measure(sampler: Sampler, split: Split) -> dict[str, _LayerFigures]:
    figures: dict[str, _LayerFigures] = defaultdict(_LayerFigures)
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
        if label != IGNORED and not is_background(classes[label]):
            _, regions, sides, _ = cv2.connectedComponentsWithStats(
                (mask == label).astype(np.uint8)
            )
            boxes = sides[:, cv2.CC_STAT_WIDTH] * sides[:, cv2.CC_STAT_HEIGHT]
            np.copyto(areas, boxes[np.asarray(regions, int)], where=mask == label)
    return areas
