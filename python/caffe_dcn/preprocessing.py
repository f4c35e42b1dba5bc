"""From a photo to a network's input, as the ImageSampleData layer does it in training."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from caffe_dcn.errors import DcnError
from caffe_dcn.images import Pixels

_MAX_MEGAPIXELS = 32  # VGG's first map then just fits into a blob


@dataclass(frozen=True)
class Preprocessing:
    mean_bgr: tuple[float, float, float]
    short_side: int  # 0 keeps each image's size
    max_long_side: int
    align: int = 1  # the input is padded until its sides are one more than a multiple of this

    def scaled_size(self, height: int, width: int) -> tuple[int, int]:
        if self.short_side:
            short, long = sorted((height, width))
            scale = min(self.short_side / short, self.max_long_side / long)
            height, width = max(1, round(height * scale)), max(1, round(width * scale))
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
        return np.pad(planes, [(0, 0), *((0, (1 - n) % self.align) for n in planes.shape[1:])])
