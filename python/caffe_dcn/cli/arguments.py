"""The command line's options and help."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import caffe_dcn
from caffe_dcn.cli import commands
from caffe_dcn.networks.trunks.names import BACKBONES
from caffe_dcn.plugin import install
from caffe_dcn.recipes.models import ATROUS_RATES, MODELS
from caffe_dcn.recipes.options import SCHEDULES, NewOptions


def _whole_number(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}, got {text}")
        return int(text)

    return number


def _sizes(least: int) -> Callable[[str], list[int]]:
    def sizes(text: str) -> list[int]:
        return [_whole_number(least, 4096)(part) for part in text.split(",")]

    return sizes


def _mean(text: str) -> tuple[float, ...]:
    values = tuple(map(float, text.split(",")))
    if len(values) != 3 or not all(map(math.isfinite, values)):
        raise ArgumentTypeError(f"must be three numbers, got {text}")
    return values


def _factor(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be above 0, got {text}")
    return float(text)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"must be from 0 to 1, got {text}")
    return float(text)


def gpu_list(text: str) -> list[int]:
    """An empty list stands for all."""
    gpus = [] if text == "all" else list(map(_whole_number(0), text.split(",")))
    if len(set(gpus)) < len(gpus):
        raise ArgumentTypeError(f"names a GPU twice: {text}")
    return gpus


def _add_new(parser: ArgumentParser) -> None:
    parser.set_defaults(**{f.name: f.default for f in fields(NewOptions) if f.name != "model"})
    add = parser.add_argument
    add("model", choices=MODELS)
    add(
        "--data",
        type=Path,
        required=True,
        metavar="DIR",
        help="a VOC, COCO, Cityscapes or list dataset",
    )
    add("--out", type=Path, required=True, metavar="RUN", help="the run folder to make")

    add = parser.add_argument_group("data").add_argument
    add(
        "--ignore-label",
        type=_whole_number(0),
        metavar="N",
        help="mask value of unlabelled pixels (%(default)s)",
    )
    add("--train-split", metavar="NAME", help="the split to learn from, or A+B (%(default)s)")
    add(
        "--short-side",
        type=_whole_number(32, 4096),
        metavar="N",
        help="scale images to this (their usual size, at most 600)",
    )

    network = parser.add_argument_group("network")
    add = network.add_argument
    add(
        "--backbone",
        choices=BACKBONES,
        default=None,
        help="the trunk (that of a run or caffemodel, or resnet50)",
    )
    add(
        "--weights",
        metavar="NAME_OR_FILE",
        help="what to start from: a Hugging Face model, a run folder, or a .safetensors, "
        ".caffemodel or .params file (timm/BACKBONE.tv_in1k)",
    )
    add(
        "--dilation",
        type=_whole_number(1, 64),
        metavar="N",
        help="of the last stage; the atrous baselines are --plain with 4, 6 or 8",
    )
    add(
        "--deformable-group",
        type=_whole_number(1, 64),
        metavar="N",
        help="offset fields of each layer (1, and 4 for detectors)",
    )
    add = network.add_mutually_exclusive_group().add_argument
    add(
        "--deformable-layers",
        type=_whole_number(0),
        metavar="N",
        help="how many of the last 3x3 layers are deformable (%(default)s)",
    )
    add("--plain", action="store_true", help="nothing is deformable")

    add = parser.add_argument_group("deeplab-v2").add_argument
    add("--head", choices=ATROUS_RATES, help="(%(default)s)")
    add("--multi-scale", action="store_true", help="run at three scales, fused by maximum")

    add = parser.add_argument_group("detectors").add_argument
    add("--plain-pooling", action="store_true", help="RoI pooling is not deformable")
    add(
        "--anchor-sizes",
        type=_sizes(4),
        metavar="N,...",
        help="in pixels after scaling (those of the objects)",
    )
    add("--class-agnostic", action="store_true", help="an rpn that only proposes regions")
    add(
        "--proposals",
        type=Path,
        metavar="RUN",
        help="learn from this run's proposals, instead of jointly with an RPN",
    )

    add = parser.add_argument_group("training").add_argument
    add("--paper", choices=SCHEDULES, help="follow the paper's recipe for this dataset")
    add(
        "--iterations",
        type=_whole_number(1),
        metavar="N",
        help="steps of one image each (12 epochs, at least 1500)",
    )
    add(
        "--no-mirror",
        dest="mirror",
        action="store_false",
        help="never flip images, for classes such as left and right hand",
    )
    add(
        "--seed",
        type=_whole_number(0),
        metavar="N",
        help="of new weights, order and augmentation (%(default)s)",
    )


def _add_inference(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--crf", action="store_true", default=None, help="segmenters: refine with a dense CRF")
    add("--scales", type=_sizes(32), metavar="N,...", help="detectors: test at these short sides")
    add(
        "--box-average",
        action="store_true",
        default=None,
        help="detectors: refine boxes twice, and let them vote",
    )


def _add_import(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="a .params file, or prototxts with at most one caffemodel and one .yml file",
    )
    add("--out", type=Path, required=True, metavar="RUN", help="the run folder to make")
    add(
        "--classes",
        type=Path,
        metavar="FILE",
        help="their names in the model's order, one a line; or voc, coco or cityscapes",
    )
    add(
        "--mean",
        type=_mean,
        metavar="B,G,R",
        help="what is taken from its BGR input of 0 to 255, if the files do not say",
    )
    add("--scale", type=_factor, metavar="X", help="what the input is then multiplied by (1)")
    add("--data", type=Path, metavar="DIR", help="a dataset to store in the run")


def _add_deform(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("net", type=Path, metavar="NET.prototxt")
    add("--layers", nargs="+", required=True, metavar="NAME", help="* and ? are wildcards")
    add(
        "--deformable-group",
        type=_whole_number(1, 64),
        default=1,
        metavar="N",
        help="offset fields of each layer (1)",
    )
    add("--out", type=Path, metavar="FILE", help="(NET_deformable.prototxt)")


def _add_offsets(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("image", type=Path, nargs="?", metavar="IMAGE", help="without one, it prints the table")
    add(
        "--at",
        type=_whole_number(0),
        nargs=2,
        action="append",
        default=[],
        metavar=("X", "Y"),
        help="a unit to trace; may repeat (on what the model finds)",
    )
    add(
        "--group",
        type=_whole_number(0),
        default=0,
        metavar="N",
        help="the offset field to draw (0)",
    )
    add(
        "--layers",
        type=_whole_number(1, 3),
        default=3,
        metavar="N",
        help="how many of the last deformable layers to trace through (3)",
    )
    add("--out", type=Path, metavar="FILE", help="(IMAGE_offsets.png, in this folder)")


def parser() -> ArgumentParser:
    main = ArgumentParser(prog="caffe-dcn", description=caffe_dcn.__doc__)
    main.add_argument("--version", action="version", version=f"%(prog)s {version('caffe-dcn')}")
    subparsers = main.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(action: Callable[[Namespace], None]) -> ArgumentParser:
        name, summary = action.__name__.strip("_").replace("_", "-"), action.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=action)
        return subparser

    new = command(commands.new)
    _add_new(new)
    train, evaluate, predict, tune = map(
        command, (commands.train, commands.evaluate, commands.predict, commands.tune_crf)
    )
    offsets, export = command(commands.offsets), command(commands.export)
    for it in (train, evaluate, predict, tune, offsets, export):
        it.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    for it in (evaluate, predict, tune, offsets, export):
        it.add_argument(
            "--weights", type=Path, metavar="FILE", help="a caffemodel (the newest snapshot)"
        )
    for it in (new, evaluate, predict, tune, offsets):
        it.add_argument(
            "--gpu", type=_whole_number(0), metavar="N", help="run networks on this GPU (the CPU)"
        )
    for it, default in ((train, "the CPU"), (command(commands.check), "all")):
        it.add_argument(
            "--gpu", type=gpu_list, metavar="N,...|all", help=f"the GPUs to use ({default})"
        )
    for it in (evaluate, tune, offsets):
        it.add_argument("--data", type=Path, metavar="DIR", help="a dataset (the run's own copy)")
        it.add_argument("--split", default="val", metavar="NAME", help="(%(default)s)")
    for it in (evaluate, offsets):
        it.add_argument("--json", action="store_true", help="print one JSON object")
    for it in (evaluate, predict):
        _add_inference(it)

    add = evaluate.add_argument
    add("--results", type=Path, metavar="DIR", help="detectors: write VOC and COCO results files")
    add = predict.add_argument
    add("images", type=Path, nargs="+", metavar="IMAGE", help="files or folders")
    add("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add("--min-score", type=_share, metavar="P", help="detectors: report from this score up (0.5)")
    tune.add_argument(
        "--images",
        type=_whole_number(1),
        metavar="N",
        help="how many to search on (a fifth, at most 100)",
    )
    export.add_argument("--out", type=Path, metavar="FILE", help="(RUN/model.onnx)")
    _add_offsets(offsets)
    _add_import(command(commands.import_))
    _add_deform(command(commands.deform))
    install.add_arguments(command(install.install))
    return main
