"""The paper's figures for one photo: a row of sampling points, and a row of pooling bins."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from caffe_dcn.inference.detector import Detector
from caffe_dcn.inference.fonts import lettering
from caffe_dcn.networks.heads.detectors import CLASS_PROBABILITIES
from caffe_dcn.offsets.fields import Points, Sampler, trace
from caffe_dcn.runtime._kernels import nms
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.files import require_free, writing
from caffe_dcn.runtime.images import Pixels

_SIGNATURE = "Software", "caffe-dcn offsets"
_PANELS = 3
_SAME_OBJECT = 0.3  # the overlap of two boxes from which only one is shown
_PANEL_SIDE, _GAP = 480, 8
_UNIT, _SAMPLE, _REGION = (0, 255, 0), (255, 40, 40), (255, 230, 0)


class _Panel:
    """The photo, to draw on in the pixels of the network's input."""

    def __init__(self, rgb: Pixels, input_size: tuple[int, int], caption: str) -> None:
        zoom = _PANEL_SIDE / max(rgb.shape[:2])
        height, width = (max(round(side * zoom), 1) for side in rgb.shape[:2])
        self.picture = Image.fromarray(rgb).resize((width, height))
        self._zoom = np.divide((height, width), input_size)
        self._draw, self._caption = ImageDraw.Draw(self.picture), caption

    def _xy(self, point: Points) -> Points:
        scaled: Points = (point + 0.5) * self._zoom
        return scaled.clip(-_PANEL_SIDE, 2 * _PANEL_SIDE)[::-1]

    def dot(self, point: Points, radius: float, colour: tuple[int, int, int]) -> None:
        self._draw.ellipse([*self._xy(point) - radius, *self._xy(point) + radius], colour)

    def line(self, start: Points, end: Points, colour: tuple[int, int, int]) -> None:
        self._draw.line([*self._xy(start), *self._xy(end)], colour, 2)

    def frame(self, first: Points, last: Points, width: int, colour: tuple[int, int, int]) -> None:
        self._draw.rectangle([*self._xy(first), *self._xy(last)], outline=colour, width=width)

    def captioned(self) -> Image.Image:
        text, font = lettering(self._caption, 15)
        self._draw.text((6, 4), text, "white", font, stroke_width=2, stroke_fill="black")
        return self.picture


def write(
    sampler: Sampler, photo: Path, out: Path, at: Sequence[Sequence[int]], group: int, layers: int
) -> None:
    """It replaces an earlier figure, but no other file."""
    if out.suffix.lower() != ".png":
        raise DcnError(f"the figure is a PNG, so {out} must end in .png")
    details = PngImagePlugin.PngInfo()
    details.add_text(*_SIGNATURE)
    require_free(out, is_ours=_is_figure)
    figure = draw(sampler, sampler.model.pixels(photo), at, group, layers)
    with writing(out) as draft:
        figure.save(draft, pnginfo=details)


def _is_figure(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as picture:
        return _SIGNATURE in picture.info.items()
    return False


def draw(
    sampler: Sampler, rgb: Pixels, at: Sequence[Sequence[int]] = (), group: int = 0, layers: int = 3
) -> Image.Image:
    """`at` are the x and y of units on the photo; by default they lie on what the model finds."""
    model, photo_size = sampler.model, rgb.shape[:2]
    if outside := [(x, y) for x, y in at if x >= photo_size[1] or y >= photo_size[0]]:
        raise DcnError(f"{outside[0]} lies off the photo, which is {photo_size[1]}x{photo_size[0]}")
    size = model.run.preprocessing.scaled_size(photo_size[0], photo_size[1])
    found = (
        _objects(model, rgb) if isinstance(model, Detector) else _regions(model(rgb), model.classes)
    )
    places = [(f"{x}, {y}", np.array([y, x], float)) for x, y in at] or found[:_PANELS]

    rows = []
    if fields := sampler.fields()[-layers:]:
        if group >= (groups := min(len(it.samples) for it in fields)):
            raise DcnError(f"the layers have {groups} offset fields, numbered from 0")
        rows.append([_Panel(rgb, size, caption) for caption, _ in places])
        for panel, (_, place) in zip(rows[-1], places, strict=True):
            unit, points = trace(fields, (place + 0.5) * size / photo_size - 0.5, group)
            if len(fields) == 1:
                for point in points:
                    panel.line(unit, point, _SAMPLE)
            for point in points:
                panel.dot(point, max(1.5, 12 / 2 ** len(fields)), _SAMPLE)
            panel.dot(unit, 5, _UNIT)
    if sampler.poolings:
        rows.append(_pooling_panels(sampler, rgb, size))
    return _sheet([[panel.captioned() for panel in row] for row in rows])


def _objects(model: Detector, rgb: Pixels) -> list[tuple[str, Points]]:
    """The centre of each, under its likeliest name."""
    if not (found := model(rgb, 0)):
        return [("centre", np.divide(rgb.shape[:2], 2))]
    boxes = np.array([it.box for it in found])
    centres: Points = (boxes[:, [1, 0]] + boxes[:, [3, 2]]) / 2
    distinct = nms(boxes, [it.score for it in found], _SAME_OBJECT)
    return [(found[it].name, centres[it]) for it in distinct]


def _regions(mask: Pixels, classes: list[str]) -> list[tuple[str, Points]]:
    """The innermost point of each class, the widest first."""
    found = []
    for label in np.unique(mask).tolist():
        depth = cv2.distanceTransform(np.pad(mask == label, 1).astype(np.uint8), cv2.DIST_L2, 3)
        innermost = np.array(np.unravel_index(depth.argmax(), depth.shape)) - 1.0
        found.append((-float(depth.max()), classes[label], innermost))
    return [(name, point) for _, name, point in sorted(found, key=lambda it: it[0])]


def _pooling_panels(sampler: Sampler, rgb: Pixels, size: tuple[int, int]) -> list[_Panel]:
    """The best-scored regions, each with its bins as the offsets of its class move them."""
    blobs, layer = sampler.model.net.blobs, sampler.poolings[0]
    rois, offsets = blobs[layer.bottom[1]].data[:, 1:], blobs[layer.bottom[2]].data
    probabilities, p = blobs[CLASS_PROBABILITIES].data, layer.deformable_psroi_pooling_param
    panels = []
    for roi in nms(rois, probabilities[:, 1:].max(1), _SAME_OBJECT)[:_PANELS]:
        label = probabilities[roi, 1:].argmax() + 1
        panels.append(
            panel := _Panel(
                rgb, size, f"{sampler.model.classes[label]} {probabilities[roi, label]:.2f}"
            )
        )
        first, last = rois[roi].reshape(2, 2)[:, ::-1]
        fields = offsets[roi].reshape(-1, 2, *offsets.shape[2:])
        own = np.nan_to_num(fields[label * len(fields) // p.output_dim if p.group_size > 1 else 0])
        extent, parts = last - first + 1, own.shape[1]
        for part in np.ndindex(parts, parts):
            corner = (
                first
                + (np.divide(part, parts) + p.trans_std * own[::-1, part[0], part[1]]) * extent
            )
            panel.frame(corner, corner + extent / parts, 1, _SAMPLE)
        panel.frame(first, last + 1, 2, _REGION)
    return panels


def _sheet(rows: list[list[Image.Image]]) -> Image.Image:
    width, height = (side + _GAP for side in rows[0][0].size)
    sheet = Image.new(
        "RGB", (max(map(len, rows)) * width - _GAP, len(rows) * height - _GAP), "white"
    )
    for down, row in enumerate(rows):
        for across, picture in enumerate(row):
            sheet.paste(picture, (across * width, down * height))
    return sheet
