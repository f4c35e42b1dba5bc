"""The fully connected CRF."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffe_dcn.runtime import _kernels

PerKernel = float | Sequence[float]


def dense_crf(
    image: NDArray[np.uint8],
    scores: ArrayLike,
    *,
    max_iter: int = 10,
    pos_w: PerKernel = 3,
    pos_xy_std: PerKernel = 3,
    bi_w: PerKernel = 4,
    bi_xy_std: PerKernel = 49,
    bi_rgb_std: PerKernel = 5,
    output_probability: bool = True,
) -> NDArray[np.float32]:
    """Probabilities of shape (C, H, W), from an (H, W, 3) uint8 RGB image and (C, H, W) scores.

    Scores are those before a softmax, or the logarithms of probabilities; infinities are fine. The
    defaults are DeepLab's for VOC. Lists give several kernels of a kind, or none.
    """
    image, scores = np.asarray(image), np.asarray(scores)
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or scores.shape[1:] != image.shape[:2]:
        raise ValueError(
            "expected an (H, W, 3) uint8 image and (C, H, W) scores, "
            f"got {image.shape} {image.dtype} and {scores.shape}"
        )
    with np.errstate(over="ignore"):
        planes = np.ascontiguousarray(scores, np.float32)
    lists = [np.ravel(it).tolist() for it in (pos_w, pos_xy_std, bi_w, bi_xy_std, bi_rgb_std)]
    colours = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)
    return _kernels.dense_crf(colours, planes, max_iter, output_probability, *lists)
