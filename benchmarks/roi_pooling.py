"""Checks the RoI poolings against their peers, then times them beside those. Prints Markdown.

Usage: .venv/bin/python benchmarks/roi_pooling.py PYTHON_WITH_MXNET
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torchvision
from caffe_layer import CaffeLayer
from measuring import Array, check, median_ms, print_heading, print_row
from runtimes import Torch, open_vino, ops
from served import Served

SCALE = 1 / 16


@dataclass(frozen=True)
class Workload:
    name: str
    outputs: int
    group_size: int = 7
    offset_classes: int = 1  # 0 for none
    rois: int = 300
    map_size: tuple[int, int] = (38, 63)
    bins: int = 7
    samples: int = 4

    def operands(self) -> dict[str, Array]:
        """Regions have uniformly drawn corners; offsets are drawn from N(0, 1)."""
        random = np.random.default_rng(0)
        corners = np.sort(random.random((self.rois, 2, 2)), axis=1) * self.map_size[::-1] / SCALE
        shapes = {
            "data": (1, self.outputs * self.group_size**2, *self.map_size),
            "offset": (self.rois, 2 * self.offset_classes, self.bins, self.bins),
            "top_diff": (self.rois, self.outputs, self.bins, self.bins),
        }
        operands = {k: random.standard_normal(v, np.float32) for k, v in shapes.items() if all(v)}
        return operands | {
            "rois": np.pad(corners.reshape(-1, 4), [(0, 0), (1, 0)]).astype(np.float32)
        }

    def settings(self) -> dict[str, Any]:
        return {
            "spatial_scale": SCALE,
            "output_dim": self.outputs,
            "group_size": self.group_size,
            "pooled_size": self.bins,
            "part_size": self.bins,
            "sample_per_part": self.samples,
            "trans_std": 0.1,
            "no_trans": not self.offset_classes,
        }


DEFORMABLE = [
    Workload("21 classes", 21, offset_classes=21),
    Workload("81 classes", 81, offset_classes=81),
    Workload("group 1, 256 channels", 256, group_size=1),
    Workload("box regression", 8),
    Workload("no offsets, 42 outputs", 42, offset_classes=0),
    Workload("16 regions", 21, offset_classes=21, rois=16),
    Workload("200x336 map, 2x2 samples", 64, group_size=1, map_size=(200, 336), samples=2),
]


def measure_deformable(work: Workload, mxnet_python: str, rounds: int) -> None:
    operands = work.operands()
    ours = CaffeLayer("DeformablePSROIPooling", work.settings(), operands)
    mxnet = Served(mxnet_python, "mxnet_pooling.py", work.settings(), operands)
    forward: dict[str, Any] = {"ours": ours.forward, "MXNet": lambda: mxnet.run("forward")}
    # A sample within rounding of the map's edge or of a whole pixel may fall on either side.
    results = ours.forward_backward() | {"top": ours.forward()}
    for name, expected in mxnet.results.items():
        check(f"{work.name}: MXNet's {name}", results[name], expected, outliers=1e-3)
    if work.group_size == work.bins:  # all that OpenVINO offers
        feeds = {name: array for name, array in operands.items() if name != "top_diff"}
        grid = (work.bins, "bilinear_deformable", work.samples, work.samples, 0.1, work.bins)
        forward["OpenVINO"] = open_vino(
            lambda x: ops.deformable_psroi_pooling(
                x["data"], x["rois"], work.outputs, SCALE, *grid, x.get("offset")
            ),
            feeds,
        )
        check(f"{work.name}: OpenVINO's top", ours.forward(), forward["OpenVINO"](), outliers=1e-3)
    both = {"ours": ours.forward_backward, "MXNet": lambda: mxnet.run("backward")}
    with mxnet.process:
        report(work.name, median_ms(forward, rounds), median_ms(both, rounds))


def measure_plain(rounds: int) -> None:
    def measure(kind: str, settings: dict[str, Any], work: Workload, operator: Any) -> None:
        operands = work.operands()
        ours = CaffeLayer(kind, settings | {"spatial_scale": SCALE}, operands)
        rois = torch.tensor(operands.pop("rois"))
        theirs = Torch(lambda x: operator(x["data"], rois, 7, SCALE), operands)
        if kind == "ROIPooling":  # torchvision's ps_roi_pool does the same work on other bins
            check("torchvision's roi_pool", ours.forward(), theirs.forward())
            check(
                "its gradient", ours.forward_backward()["data"], theirs.forward_backward()["data"]
            )
        report(
            f"{kind}, {work.name}",
            median_ms({"ours": ours.forward, "torchvision": theirs.forward}, rounds),
            median_ms(
                {"ours": ours.forward_backward, "torchvision": theirs.forward_backward}, rounds
            ),
        )

    measure(
        "ROIPooling",
        {"pooled_h": 7, "pooled_w": 7},
        Workload("256 channels", 256, 1, 0),
        torchvision.ops.roi_pool,
    )
    measure(
        "PSROIPooling",
        {"output_dim": 21, "group_size": 7},
        Workload("21 classes", 21, 7, 0),
        torchvision.ops.ps_roi_pool,
    )


def report(name: str, *timings: dict[str, float]) -> None:
    cells = [name]
    for times in timings:
        ours = times.pop("ours")
        peers = ", ".join(f"{peer} {ms:.1f}" for peer, ms in times.items())
        cells += [f"{ours:.1f}", peers, f"**{min(times.values()) / ours:.1f}x**"]
    print_row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mxnet_python", help="a python that has mxnet==1.9.1 and numpy<1.24")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each library gets")
    arguments = parser.parse_args()

    columns = "Workload", "Ours", "Peers", "Speed-up", "Ours, with backward", "Peers", "Speed-up"
    print_heading(("openvino", "torchvision"), columns)
    for work in DEFORMABLE:
        measure_deformable(work, arguments.mxnet_python, arguments.rounds)
    measure_plain(arguments.rounds)


if __name__ == "__main__":
    main()
