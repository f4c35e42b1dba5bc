"""Reading the labels of a mask file, and refusing those that cannot be told for certain."""

from collections.abc import Container
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import opened, upright_values

Colour = tuple[int, ...]
Palette = dict[int, Colour]
"""The colour of each index that a mask uses. A grey mask has none."""

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_REMEDY = "save the masks as grey PNGs whose values are the class indices"


def read_mask(path: Path, labels: Container[int]) -> tuple[NDArray[np.integer], Palette]:
    """The label of each pixel: a palette index or a grey level. `labels` are the valid ones."""
    with opened(path) as picture:
        if codec := _lossy_codec(picture, path):
            raise DcnError(f"{codec} compression alters labels; export the masks as PNG")
        values = upright_values(picture)
        if picture.mode == "1":
            values = (values != 0).astype(np.uint8)
            return values, {it: (_BLACK, _WHITE)[it] for it in np.unique(values).tolist()}
        if picture.mode in ("P", "PA"):
            values = values if values.ndim == 2 else values[..., 0]
            return values, _palette(picture, values, labels)
        if values.ndim == 3:
            colours = values[..., : 1 if values.shape[2] == 2 else 3]
            if (colours != colours[..., :1]).any():
                raise DcnError("holds colours, not labels; save it as a palette or grey PNG")
            values = values[..., 0]
        if values.dtype.kind == "f":
            raise DcnError("holds floating-point values, not labels")
        return values, {}


def _lossy_codec(picture: Image.Image, path: Path) -> str | None:
    compression = str(picture.info.get("compression", ""))
    if picture.format in ("JPEG", "MPO") or "jpeg" in compression:
        return "JPEG"
    if picture.format == "WEBP" and b"VP8L" in path.read_bytes()[:4096]:
        return None
    lossy = picture.format in ("AVIF", "JPEG2000", "WEBP") or compression == "webp"
    return picture.format if lossy else None


def _palette(picture: Image.Image, values: NDArray[np.integer], labels: Container[int]) -> Palette:
    table = picture.getpalette() or []
    palette = {it: tuple(table[3 * it : 3 * it + 3]) for it in np.unique(values).tolist()}
    # PNG optimisers turn a grey mask into a palette of its levels, in an order of their own.
    levels = [colour[0] for colour in palette.values() if len(set(colour)) == 1]
    if levels == list(palette) and levels != [0]:
        return {}
    if (
        len(levels) == len(palette)
        and not _is_binary(palette)
        and all(it in labels for it in levels)
    ):
        raise DcnError(
            f"its labels may be the palette indices {list(palette)} or the grey levels {levels}; "
            "save it as a grey PNG without a palette"
        )
    return palette


def _is_binary(palette: Palette) -> bool:
    return set(palette.values()) <= {_BLACK, _WHITE}


class Palettes:
    """An index is a class only if it has one colour in all of a dataset's masks."""

    def __init__(self) -> None:
        self._by_index: dict[int, tuple[Colour, Path]] = {}
        self._grey: Path | None = None
        self._binary: Path | None = None

    def add(self, path: Path, palette: Palette, labels: Container[int]) -> None:
        for index, colour in palette.items():
            theirs, other = self._by_index.get(index, (colour, path))
            if theirs != colour:
                raise DcnError(
                    f"{path}: index {index} has the colour {colour}, "
                    f"but {theirs} in {other}; {_REMEDY}"
                )
        self._by_index = {it: (colour, path) for it, colour in palette.items()} | self._by_index
        if not palette:
            self._grey = path
        elif _is_binary(palette) and 255 in labels and palette != {0: _BLACK}:
            self._binary = path
        if self._grey and self._binary and self._by_index.keys() <= {0, 1}:
            binary, self._binary = self._binary, None
            raise DcnError(
                f"{binary}: is black and white, unlike {self._grey}, so white may be class 1 or "
                f"the value 255; {_REMEDY}"
            )
