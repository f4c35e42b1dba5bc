"""Times NMS beside torchvision's, and the share of a detector's time that goes on handling boxes.

Usage: .venv/bin/python benchmarks/boxes.py PHOTO RUN...   (trained detectors, which are only read)
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from measuring import median_ms, print_heading, print_row

from caffe_dcn.inference.detections import LEAST_SCORE
from caffe_dcn.inference.detector import Detector
from caffe_dcn.runs.run import Run
from caffe_dcn.runtime._kernels import nms
from caffe_dcn.runtime.images import read_image
from caffe_dcn.runtime.pycaffe import caffe
from caffe_dcn.runtime.run_files import SOLVER, TRAIN_NET

BOX_LAYERS = {"Proposal", "AnchorTarget", "ProposalTarget", "BoxAnnotatorOHEM", "DecodeBoxes"}
STEPS = 20


def measure_nms(count: int, threshold: float) -> None:
    random = np.random.default_rng(0)
    centres, reach = random.random((count, 2)) * (1000, 600), random.uniform(16, 200, (count, 2))
    boxes, scores = np.hstack([centres - reach, centres + reach]), random.permutation(count)
    # torchvision's boxes do not include their far ends.
    theirs = [
        torch.tensor(it, dtype=torch.float32) for it in (boxes + np.array([0, 0, 1, 1]), scores)
    ]
    calls: dict[str, Callable[[], Any]] = {
        "ours": lambda: nms(boxes, scores, threshold),
        "peer": lambda: torchvision.ops.nms(*theirs, threshold),
    }
    exact = torchvision.ops.nms(
        torch.tensor(boxes + np.array([0, 0, 1, 1])), theirs[1].double(), threshold
    )
    if calls["ours"]().tolist() != exact.tolist():
        sys.exit("torchvision keeps other boxes")
    times = median_ms(calls, 5)
    print_row(
        f"{count} at {threshold}",
        *(f"{ms:.3f}" for ms in times.values()),
        f"**{times['peer'] / times['ours']:.1f}x**",
    )


def mean_ms(call: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    for _ in range(STEPS):
        call()
    return 1000 * (clock() - start) / STEPS


def box_layers_ms(net: Any) -> float:
    """After a whole pass, each of these layers by itself."""
    net.forward()
    indices = [i for i, layer in enumerate(net.layers) if layer.type in BOX_LAYERS]
    return mean_ms(lambda: [net._forward(i, i) for i in indices])


def measure_shares(run: Run, photo: Path) -> None:
    weights = str(run.newest_weights())
    solver = caffe.get_solver(str(run.folder / SOLVER))
    solver.net.copy_from(weights)
    solver.net.reuse_memory()
    solver.step(2)
    step = mean_ms(lambda: solver.step(1))
    training = caffe.Net(str(run.folder / TRAIN_NET), caffe.TRAIN, weights=weights)
    boxes = box_layers_ms(training)
    time.sleep(0.5)  # until idle threads stop spinning
    # Loading runs on other threads, so it is its processor time that counts.
    loading = mean_ms(lambda: training._forward(0, 0), time.process_time)

    model, rgb = Detector(run), read_image(photo)
    model.net.reuse_memory(list(model.net.blobs))
    times = median_ms({"call": lambda: model(rgb, LEAST_SCORE)}, 5)
    deploy_boxes = box_layers_ms(model.net)
    model.net.forward = lambda: None  # leaves what comes before and after the network
    around = mean_ms(lambda: model(rgb, LEAST_SCORE))
    print_row(
        run.model,
        *(f"{ms:.1f}" for ms in (step, boxes, loading)),
        f"**{(boxes + loading) / step:.1%}**",
        *(f"{ms:.1f}" for ms in (times["call"], deploy_boxes, around)),
        f"**{(deploy_boxes + around) / times['call']:.1%}**",
    )


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print_heading(["torchvision"], ["NMS of boxes", "Ours", "torchvision", "Speed-up"])
    for workload in ((300, 0.3), (6000, 0.7), (12000, 0.7)):
        measure_nms(*workload)
    print()
    columns = [
        "Model",
        "Step",
        "Box layers",
        "Loading",
        "Share",
        "Prediction",
        "Box layers",
        "Before and after",
        "Share",
    ]
    print_row(*columns)
    print_row(*["---"] * len(columns))
    for folder in sys.argv[2:]:
        measure_shares(Run.open(Path(folder)), Path(sys.argv[1]))


if __name__ == "__main__":
    main()
