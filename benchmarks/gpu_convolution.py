"""Checks the CUDA deformable convolution against torchvision, then times it. Prints Markdown.

scripts/check_gpu.sh builds the library and runs this. It needs no Caffe.
"""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import geometric_mean, median
from typing import Any

import torch
import torchvision
from conv_shapes import HEADLINE, Shape
from kernel_library import KernelLibrary, convolution_settings
from measuring import check, print_row

Tensors = dict[str, Any]
Pass = Callable[[], Tensors]

_LEARNED = "data", "offset", "weight"
_TURN_SECONDS = 0.03


def ours(library: KernelLibrary, shape: Shape, x: Tensors, backward: bool) -> Pass:
    results = {"top": torch.empty_like(x["top_diff"])}
    if backward:
        results |= {f"{name}_diff": torch.empty_like(x[name]) for name in _LEARNED}
    pairs = ([it] * 2 for it in (shape.kernel, shape.stride, shape.pad, shape.dilation))
    settings = convolution_settings(
        shape.data, shape.outputs, *pairs, shape.groups, shape.deformable_groups
    )
    used = {name: it for name, it in (x | results).items() if backward or name != "top_diff"}
    kernel = library.bind("convolution", settings, {k: v.data_ptr() for k, v in used.items()})

    def run() -> Tensors:
        if backward:
            results["weight_diff"].zero_()  # it accumulates
        kernel()
        return results

    return run


def pytorch(shape: Shape, x: Tensors, backward: bool, deformable: bool) -> Pass:
    window = None, shape.stride, shape.pad, shape.dilation
    names = _LEARNED if deformable else ("data", "weight")
    leaves = [x[name].detach().requires_grad_(backward) for name in names]

    def run() -> Tensors:
        top = (torchvision.ops.deform_conv2d if deformable else torch.conv2d)(*leaves, *window)
        gradients = torch.autograd.grad(top, leaves, x["top_diff"]) if backward else ()
        return {"top": top} | {f"{k}_diff": v for k, v in zip(names, gradients, strict=False)}

    return run


def median_ms(passes: list[Pass], rounds: int, wait: Callable[[], None]) -> list[float]:
    """Calls queue up as in a network, and the candidates take turns."""

    def seconds(run: Pass, calls: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        wait()
        return (time.perf_counter() - start) / calls

    calls = [int(_TURN_SECONDS / min(seconds(it, 1), seconds(it, 1))) + 1 for it in passes]
    turns = [list(map(seconds, passes, calls)) for _ in range(rounds)]
    return [1000 * median(times) for times in zip(*turns, strict=True)]


def measure(arguments: argparse.Namespace, shape: Shape, tf32: bool) -> list[float]:
    """Prints a row, and returns the speed-ups forward and with backward."""
    x = {name: torch.from_numpy(it).to(arguments.device) for name, it in shape.operands().items()}
    cells, speed_ups = [], []
    for backward in (False, True):
        passes = [
            ours(arguments.library, shape, x, backward),
            pytorch(shape, x, backward, deformable=True),
            pytorch(shape, x, backward, deformable=False),
        ]
        mine, theirs = passes[0](), passes[1]()
        for name in () if tf32 else mine:
            left, right = (it[name].detach().cpu().numpy() for it in (mine, theirs))
            # A sample that rounds onto a whole pixel takes the slope of either side.
            check(f"{shape.name}: torchvision's {name}", left, right, outliers=1e-5)
        times = median_ms(passes, arguments.rounds, getattr(torch, arguments.device).synchronize)
        speed_ups.append(times[1] / times[0])
        cells += [*(f"{ms:.3f}" for ms in times), f"**{speed_ups[-1]:.2f}x**"]
    print_row(shape.name, str(shape.data[0]), *cells)
    return speed_ups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=KernelLibrary, help="libgpu.so, or libcpu.so for the CPU")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument(
        "--batches", type=int, nargs="+", default=(1, 8), help="times a shape's own"
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    device = torch.cuda.get_device_name() if arguments.device == "cuda" else "the CPU"
    columns = "Ours", "torchvision", "Dense", "Speed-up"
    for tf32 in (False, True):
        os.environ["CAFFE_DCN_TF32"] = "on" if tf32 else "off"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        print(f"\nMedian ms in {'TF32' if tf32 else 'float32'} on {device}, forward and then with")
        print(f"backward; torchvision {torchvision.__version__}.\n")
        print_row("Shape", "Batch", *columns, *columns)
        print_row(*["---"] * 10)
        shapes = (
            replace(it, data=(batch * it.data[0], *it.data[1:]))
            for it in HEADLINE
            for batch in arguments.batches
        )
        rows = [measure(arguments, shape, tf32) for shape in shapes]
        forward, both = map(geometric_mean, zip(*rows, strict=True))
        print(
            f"\nGeometric means: {forward:.2f}x forward (target 2), {both:.2f}x with backward (3)."
        )


if __name__ == "__main__":
    main()
