"""Checks the dense CRF against pydensecrf, then times it beside that. Prints Markdown.

Usage: .venv/bin/python benchmarks/dense_crf.py
"""

import argparse
import sys

import cv2
import numpy as np
from measuring import Array, median_ms, print_heading, print_row
from numpy.typing import NDArray
from pydensecrf import densecrf
from skimage import data

import caffe_dcn

# Height, width and labels.
WORKLOADS = [(375, 500, 21), (375, 500, 2), (375, 500, 150), (512, 1024, 19), (1024, 2048, 19)]


def peer(image: NDArray[np.uint8], scores: Array) -> Array:
    """With the defaults of caffe_dcn.dense_crf."""
    crf = densecrf.DenseCRF2D(image.shape[1], image.shape[0], len(scores))
    crf.setUnaryEnergy(-scores.reshape(len(scores), -1))
    form = {"kernel": densecrf.DIAG_KERNEL, "normalization": densecrf.NORMALIZE_AFTER}
    crf.addPairwiseGaussian(sxy=3, compat=3, **form)
    crf.addPairwiseBilateral(sxy=49, srgb=5, rgbim=image, compat=4, **form)
    return np.array(crf.inference(10)).reshape(scores.shape)


def measure(height: int, width: int, labels: int, rounds: int) -> None:
    # A real photo, mirrored rather than enlarged, so that its detail grows with the size.
    photo = data.chelsea()  # type: ignore[no-untyped-call]
    image = np.pad(photo, [(0, height), (0, width), (0, 0)], "reflect")[:height, :width].copy()
    coarse = np.random.default_rng(0).normal(0, 3, (labels, height // 32, width // 32))
    scores = np.array([cv2.resize(plane, (width, height)) for plane in coarse], np.float32)

    agreement = (
        caffe_dcn.dense_crf(image, scores).argmax(0) == peer(image, scores).argmax(0)
    ).mean()
    if agreement < 0.999:
        sys.exit(f"only {agreement:.2%} of the labels equal pydensecrf's")
    times = median_ms(
        {"ours": lambda: caffe_dcn.dense_crf(image, scores), "peer": lambda: peer(image, scores)},
        rounds,
    )
    print_row(
        f"{height}x{width}",
        str(labels),
        *(f"{ms:.0f}" for ms in times.values()),
        f"**{times['peer'] / times['ours']:.1f}x**",
        f"{1e6 * times['ours'] / (height * width):.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library gets")
    rounds = parser.parse_args().rounds
    print_heading(
        ["pydensecrf2"], ["Image", "Labels", "Ours", "pydensecrf", "Speed-up", "Ours, ns a pixel"]
    )
    for workload in WORKLOADS:
        measure(*workload, rounds)


if __name__ == "__main__":
    main()
