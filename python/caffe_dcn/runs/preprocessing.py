"""From a photo to a network's input, as the ImageSampleData layer does it in training."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from caffe_dcn.runtime._kernels import aligned_side, scaled_size
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import Levels, Pixels

_MAX_MEGAPIXELS = 32  # VGG's first map then just fits into a blob


@dataclass(frozen=True)
class Preprocessing:
    mean_bgr: tuple[float, float, float]
    short_side: int  # for both, 0 turns the rule off
    max_long_side: int
    align: int = 1  # the input is padded until its sides are one more than a multiple of this
    levels: Levels | None = None  # if the run was made from photos of more than 8 bits

    def __post_init__(self) -> None:
        for name, least, most in (
            ("short_side", 0, 2**20),
            ("max_long_side", 0, 2**24),
            ("align", 1, 1024),
        ):
            if type(value := getattr(self, name)) is not int or not least <= value <= most:
                raise ValueError(
                    f"{name} must be a whole number from {least} to {most}, got {value!r}"
                )
        if not _are_numbers(self.mean_bgr, 3):
            raise ValueError(f"mean_bgr must be three numbers, got {self.mean_bgr!r}")
        levels = self.levels
        if levels is not None and not (_are_numbers(levels, 2) and levels[0] < levels[1]):
            raise ValueError(f"levels must be two rising numbers, got {levels!r}")

    def scaled_size(self, height: int, width: int) -> tuple[int, int]:
        height, width = scaled_size(height, width, self.short_side, self.max_long_side)
        if height * width > _MAX_MEGAPIXELS * 10**6:
            raise DcnError(
                f"the input would be {width}x{height}, and a network takes at most "
                f"{_MAX_MEGAPIXELS} megapixels; scale the image down"
            )
        return height, width

    def scaled(self, rgb: Pixels) -> Pixels:
        height, width = self.scaled_size(rgb.shape[0], rgb.shape[1])
        return np.asarray(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_LINEAR_EXACT))

    def __call__(self, rgb: Pixels) -> NDArray[np.float32]:
        """Scaled BGR less the mean, of shape (3, H, W)."""
        planes = np.ascontiguousarray(self.scaled(rgb).transpose(2, 0, 1)[::-1], np.float32)
        planes -= np.array(self.mean_bgr, np.float32)[:, None, None]
        if self.align == 1:
            return planes
        return np.pad(
            planes, [(0, 0), *((0, aligned_side(n, self.align) - n) for n in planes.shape[1:])]
        )


def _are_numbers(values: object, count: int) -> bool:
    return (
        isinstance(values, list | tuple)
        and len(values) == count
        and all(type(it) in (int, float) and math.isfinite(it) for it in values)
    )
