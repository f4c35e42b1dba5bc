"""From a photo to a network's input, as the ImageSampleData layer does it in training."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from caffe_dcn.images import Pixels


@dataclass(frozen=True)
class Preprocessing:
    mean_bgr: tuple[float, float, float]
    short_side: int
    max_long_side: int

    def scaled_size(self, height: int, width: int) -> tuple[int, int]:
        scale = min(self.short_side / min(height, width), self.max_long_side / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))

    def __call__(self, rgb: Pixels) -> NDArray[np.float32]:
        """Scaled BGR less the mean, of shape (3, H, W)."""
        height, width = self.scaled_size(rgb.shape[0], rgb.shape[1])
        scaled = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
        planes = np.ascontiguousarray(scaled.transpose(2, 0, 1)[::-1], np.float32)
        planes -= np.array(self.mean_bgr, np.float32)[:, None, None]
        return planes
