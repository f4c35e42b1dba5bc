"""The caffe-dcn command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import io
import json
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

import caffe_dcn
from caffe_dcn.errors import DcnError
from caffe_dcn.options import BACKBONES, MODELS, NewOptions

_INTERRUPTED = 130


def _new(arguments: argparse.Namespace) -> None:
    from caffe_dcn.creation import create_run

    options = NewOptions(**{f.name: getattr(arguments, f.name) for f in fields(NewOptions)})
    create_run(options, arguments.out)
    print(f"Made {arguments.out}. Next: caffe-dcn train {shlex.quote(str(arguments.out))}")


def _train(arguments: argparse.Namespace) -> None:
    from caffe_dcn.run import Run
    from caffe_dcn.training import train

    run = Run.open(arguments.run)
    reached, complete = train(run)
    if reached < complete:
        print(f"Stopped at iteration {reached} of {complete}. The same command resumes.")
        sys.exit(_INTERRUPTED)
    print(f"Trained for {reached} iterations: {run.newest_weights()}")


def _evaluate(arguments: argparse.Namespace) -> None:
    from caffe_dcn.evaluation import evaluate

    model = caffe_dcn.load(arguments.run, arguments.weights)
    scores = evaluate(model, arguments.split, arguments.data)
    if arguments.json:
        report = {
            "mIoU": scores.mean_iou,
            "classes": scores.class_iou,
            "split": arguments.split,
            "images": scores.images,
            "weights": str(model.weights),
        }
        print(json.dumps(report))
        return
    print(f"{model.weights} on {scores.images} images of {arguments.split}")
    for name, iou in [*scores.class_iou.items(), ("mIoU", scores.mean_iou)]:
        print(f"{'-' if iou is None else f'{iou:.1f}':>6}  {name}")


def _predict(arguments: argparse.Namespace) -> None:
    from caffe_dcn.prediction import predict

    model = caffe_dcn.load(arguments.run, arguments.weights)
    count = predict(model, arguments.images, arguments.out)
    print(f"Wrote masks and overlays of {count} image{'s' * (count != 1)} to {arguments.out}")


def _whole_number(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, got {text}")
        return int(text)

    return number


def _add_new_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(
        **{f.name: f.default for f in fields(NewOptions) if f.name not in ("model", "data")}
    )
    add = parser.add_argument
    add("model", choices=MODELS)
    add("--data", type=Path, required=True, metavar="DIR", help="a VOC, Cityscapes or list dataset")
    add("--out", type=Path, required=True, metavar="RUN", help="the run folder to make")

    add = parser.add_argument_group("data").add_argument
    add(
        "--ignore-label",
        type=_whole_number(0),
        metavar="N",
        help="mask value of unlabelled pixels (%(default)s)",
    )
    add("--train-split", metavar="NAME", help="the split to learn from (%(default)s)")
    add(
        "--short-side",
        type=_whole_number(32, 4096),
        metavar="N",
        help="scale images to this (their usual size, at most 600)",
    )

    network = parser.add_argument_group("network")
    add = network.add_argument
    add("--backbone", choices=BACKBONES, help="the trunk (%(default)s)")
    add(
        "--weights",
        metavar="NAME_OR_FILE",
        help="its pretrained weights: a Hugging Face model, a .safetensors file or a "
        ".caffemodel (timm/BACKBONE.tv_in1k)",
    )
    add(
        "--dilation",
        type=_whole_number(1, 64),
        metavar="N",
        help="of the last stage (%(default)s); the atrous baselines are --plain with 4, 6 or 8",
    )
    add = network.add_mutually_exclusive_group().add_argument
    add(
        "--deformable-layers",
        type=_whole_number(0),
        metavar="N",
        help="how many of the last 3x3 layers are deformable (%(default)s)",
    )
    add("--plain", dest="deformable_layers", action="store_const", const=0, help="none are")

    add = parser.add_argument_group("training").add_argument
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="caffe-dcn", description=caffe_dcn.__doc__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        action: Callable[[argparse.Namespace], None], summary: str
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            action.__name__.lstrip("_"), help=summary, description=summary
        )
        subparser.set_defaults(action=action)
        return subparser

    _add_new_arguments(command(_new, "make a run folder from a dataset"))
    train = command(_train, "train a run folder, or resume it")
    evaluate = command(_evaluate, "score a model: IoU of each class, and their mean")
    predict = command(_predict, "write a mask and an overlay for each image")
    for subparser in (train, evaluate, predict):
        subparser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    for subparser in (evaluate, predict):
        subparser.add_argument(
            "--weights", type=Path, metavar="FILE", help="a caffemodel (the newest snapshot)"
        )

    evaluate.add_argument("--data", type=Path, metavar="DIR", help="a dataset (the run's own copy)")
    evaluate.add_argument("--split", default="val", metavar="NAME", help="(%(default)s)")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    predict.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="files or folders")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may hold more than the locale can show
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        arguments.action(arguments)
    except (DcnError, OSError) as error:
        sys.exit(f"caffe-dcn: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
