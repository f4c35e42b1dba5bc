"""Checks the dense CRF against pydensecrf, then times it beside that. Prints Markdown.

Usage: .venv/bin/python benchmarks/dense_crf.py PYTHON_WITH_PYDENSECRF
"""

import argparse
import sys

import cv2
import numpy as np
from measuring import median_ms, print_heading, print_row
from served import Served
from skimage import data

import caffe_dcn

# Height, width and labels.
WORKLOADS = [(375, 500, 21), (375, 500, 2), (375, 500, 150), (512, 1024, 19), (1024, 2048, 19)]


def measure(height: int, width: int, labels: int, python: str, rounds: int) -> None:
    # A real photo, mirrored rather than enlarged, so that its detail grows with the size.
    photo = data.chelsea()  # type: ignore[no-untyped-call]
    image = np.pad(photo, [(0, height), (0, width), (0, 0)], "reflect")[:height, :width].copy()
    coarse = np.random.default_rng(0).normal(0, 3, (labels, height // 32, width // 32))
    scores = np.array([cv2.resize(plane, (width, height)) for plane in coarse], np.float32)

    peer = Served(python, "pydensecrf_peer.py", {}, {"image": image, "scores": scores})
    agreement = (caffe_dcn.dense_crf(image, scores).argmax(0) == peer.results["labels"]).mean()
    if agreement < 0.999:
        sys.exit(f"only {agreement:.2%} of the labels equal pydensecrf's")
    times = median_ms(
        {"ours": lambda: caffe_dcn.dense_crf(image, scores), "peer": peer.run},
        rounds,
    )
    peer.process.communicate()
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
    parser.add_argument("python", help="that of an environment with pydensecrf2")
    arguments = parser.parse_args()
    print_heading(
        ["caffe-dcn"], ["Image", "Labels", "Ours", "pydensecrf", "Speed-up", "Ours, ns a pixel"]
    )
    for workload in WORKLOADS:
        measure(*workload, arguments.python, arguments.rounds)


if __name__ == "__main__":
    main()
