"""Checks DeformableConvolution against its peers, then times it beside them. Prints Markdown.

Usage: scripts/setup.sh benchmark && .venv/bin/python benchmarks/deformable_convolution.py
"""

import argparse
import subprocess
import sys
from statistics import geometric_mean

import conv_peers
import conv_scratch
from caffe_layer import CaffeLayer
from conv_shapes import HEADLINE, OTHERS, Shape
from measuring import check, median_ms, print_heading, print_row

PEERS = ("ONNX Runtime", "OpenVINO", "torchvision")
COLUMNS = (
    *("Shape", "Ours", *PEERS, "Dense", "Speed-up"),
    *("Ours, with backward", "torchvision", "Dense", "Speed-up", "Scratch / im2col"),
)


def measure(shape: Shape, rounds: int) -> float:
    """Prints a row, and returns the forward speed-up over the fastest peer."""
    operands = shape.operands()
    ours = CaffeLayer("DeformableConvolution", shape.settings(), operands)
    vision, dense = conv_peers.vision(shape, operands), conv_peers.dense(shape, operands)
    forward = {
        "ours": ours.forward,
        "ONNX Runtime": conv_peers.onnx_runtime(shape, operands),
        "OpenVINO": conv_peers.open_vino(shape, operands),
        "torchvision": vision.forward,
        "dense": dense.forward,
    }
    for peer in PEERS:
        check(f"{shape.name}: {peer}'s output", ours.forward(), forward[peer]())
    gradients = ours.forward_backward()
    for name, expected in vision.forward_backward().items():
        check(f"{shape.name}: torchvision's {name} gradient", gradients[name], expected)

    one_way = median_ms(forward, rounds)
    both = {
        "ours": ours.forward_backward,
        "torchvision": vision.forward_backward,
        "dense": dense.forward_backward,
    }
    two_way = median_ms(both, rounds // 3 + 1)
    speed_up = min(one_way[peer] for peer in PEERS) / one_way["ours"]
    scratch = int(subprocess.check_output([sys.executable, conv_scratch.__file__, shape.name]))
    print_row(
        shape.name,
        *(f"{ms:.1f}" for ms in one_way.values()),
        f"**{speed_up:.2f}x**",
        *(f"{ms:.1f}" for ms in two_way.values()),
        f"**{two_way['torchvision'] / two_way['ours']:.0f}x**",
        f"{scratch / shape.im2col_bytes():.2f}",
    )
    return speed_up


def main() -> None:
    shapes = {shape.name: shape for shape in HEADLINE + OTHERS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=shapes, default=list(shapes), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=11, help="turns that each library gets")
    arguments = parser.parse_args()

    print_heading(("onnxruntime", "openvino", "torchvision"), COLUMNS)
    speed_ups = {name: measure(shapes[name], arguments.rounds) for name in arguments.shapes}
    if speed_ups.keys() >= {shape.name for shape in HEADLINE}:
        mean = geometric_mean(speed_ups[shape.name] for shape in HEADLINE)
        print(
            f"\nForward, over the fastest peer of each headline shape: geometric mean {mean:.2f}x."
        )


if __name__ == "__main__":
    main()
