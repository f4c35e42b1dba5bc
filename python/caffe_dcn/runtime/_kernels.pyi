from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

USUAL_RATIOS: tuple[float, ...]
USUAL_SCALES: tuple[float, ...]

def scaled_size(height: int, width: int, short_side: int, max_long_side: int) -> tuple[int, int]:
    """As the data layer scales an image. 0 turns either rule off."""

def aligned_side(side: int, align: int) -> int:
    """Padded to one more than a multiple of `align`."""

def iou(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Of each of N boxes with each of M, of shape (N, M)."""

def nms(boxes: ArrayLike, scores: ArrayLike, threshold: float) -> NDArray[np.intp]:
    """The indices, best first, of the boxes that no better one overlaps above the threshold."""

def anchor_shapes(
    base_size: int, ratios: Sequence[float], scales: Sequence[float]
) -> NDArray[np.float32]:
    """Those of a first cell, of shape (ratios x scales, 4). An empty list means the usual."""

def dense_crf(
    image: NDArray[np.float32],
    scores: NDArray[np.float32],
    max_iter: int,
    output_probability: bool,
    *lists: list[float],
) -> NDArray[np.float32]:
    """Both arrays are contiguous planes. The lists are in the order of CrfSettings."""
