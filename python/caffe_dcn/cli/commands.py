"""What each subcommand does. Each imports what it needs, so that --help is instant."""

import json
import shlex
import sys
from argparse import Namespace
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import caffe_dcn
from caffe_dcn.recipes.models import detects
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.runtime.errors import DcnError

INTERRUPTED = 130

_DETECTOR_OPTIONS, _SEGMENTER_OPTIONS = ("scales", "box_average", "min_score", "results"), ("crf",)


def new(arguments: Namespace) -> None:
    """make a run folder from a dataset"""
    from caffe_dcn.creating.new_run import create_run, weights_source
    from caffe_dcn.networks.trunks.pretrained import stored_backbone

    arguments.backbone = (
        arguments.backbone
        or stored_backbone(weights_source(arguments.weights))
        or NewOptions.backbone
    )
    options = NewOptions(**{f.name: getattr(arguments, f.name) for f in fields(NewOptions)})
    create_run(options, arguments.data, arguments.out, arguments.gpu)
    print(f"Made {arguments.out}. Next: caffe-dcn train {shlex.quote(str(arguments.out))}")


def train(arguments: Namespace) -> None:
    """train a run folder, or resume it"""
    from caffe_dcn.runs.run import Run
    from caffe_dcn.training import launcher as training

    run = Run.open(arguments.run)
    reached, complete = training.train(run, arguments.gpu)
    if reached < complete:
        print(f"Stopped at iteration {reached} of {complete}. The same command resumes.")
        sys.exit(INTERRUPTED)
    print(f"Trained for {reached} iterations: {run.newest_weights()}")


def evaluate(arguments: Namespace) -> None:
    """score a model: IoU or average precision of each class, and their mean"""
    from caffe_dcn.evaluation import boxes, masks

    model, options = _model_and_options(arguments)
    task = boxes if detects(model.run.model) else masks
    report = task.evaluate(model, arguments.split, arguments.data, **options)
    if arguments.json:
        _print_json(report, arguments.split, model.weights)
        return
    print(f"{model.weights} on {report['images']} images of {arguments.split}")
    if report["trained_on"]:
        print(f"It was trained on {report['trained_on']} of them, so new photos will score lower.")
    for cells, name in task.table(report):
        texts = (
            f"{it:.1f}" if isinstance(it, float) else "-" if it is None else it for it in cells
        )
        print(" ".join(f"{text:>6}" for text in texts), "", name)


def predict(arguments: Namespace) -> None:
    """write a picture for each image, and its mask or its detections"""
    from caffe_dcn.inference import prediction
    from caffe_dcn.inference.fonts import has_font

    model, options = _model_and_options(arguments)
    outcome = prediction.predict(model, arguments.images, arguments.out, **options)
    what, count = "detections" if detects(model.run.model) else "masks", outcome.written
    print(f"Wrote {what} and overlays of {count} image{'s' * (count != 1)} to {arguments.out}")
    if outcome.subfolders:
        print("Subfolders are read only if you name them:", *outcome.subfolders, sep="\n  ")
    if unknown := [name for name in model.classes if not has_font(name)]:
        print(
            f"No installed font has the letters of '{unknown[0]}', so the overlays show their "
            "numbers. Install one, such as Noto or Unifont.",
            file=sys.stderr,
        )
    if outcome.problems:
        raise DcnError.listing("could not do these", outcome.problems)


def tune_crf(arguments: Namespace) -> None:
    """search for the CRF settings that suit a segmenter, and save them for --crf"""
    from caffe_dcn.evaluation import crf_search
    from caffe_dcn.evaluation import masks as evaluation

    model, _ = _model_and_options(arguments)
    if detects(model.run.model):
        raise DcnError(f"the CRF is for segmenters, and {arguments.run} is a detector")
    split = evaluation.open_split(model.run, arguments.split, arguments.data)
    outcome = crf_search.tune_crf(model, split, arguments.images)
    print("Saved", ", ".join(f"{name} {it:g}" for name, it in outcome.tuned.settings.items()))
    print(
        f"mIoU went from {outcome.before:.1f} to {outcome.after:.1f} on the "
        f"{len(outcome.tuned.images)} images searched, which evaluate --crf leaves out."
    )


def import_(arguments: Namespace) -> None:
    """make a run folder from an MXNet checkpoint, or from the files of another Caffe"""
    from caffe_dcn.importing.run_folder import import_run

    notes = import_run(
        arguments.files,
        arguments.out,
        arguments.classes,
        arguments.data,
        arguments.mean,
        arguments.scale,
    )
    print(*notes, f"Made {arguments.out}.", sep="\n")


def deform(arguments: Namespace) -> None:
    """make convolutions of any prototxt deformable, with offsets that start at zero"""
    from caffe_dcn.importing.fork_text import read_bvlc_net
    from caffe_dcn.networks import deforming
    from caffe_dcn.runtime.files import require_free
    from caffe_dcn.runtime.pycaffe import write_prototxt

    net = read_bvlc_net(arguments.net)
    deformed = deforming.deform(net, arguments.layers, arguments.deformable_group)
    out = arguments.out or arguments.net.with_stem(f"{arguments.net.stem}_deformable")
    require_free(out)
    write_prototxt(deformed, out)
    print(f"Wrote {out}. Deformable layers added: {len(deformed.layer) - len(net.layer)}")


def export(arguments: Namespace) -> None:
    """write a model as ONNX, for images of any size"""
    if not find_spec("onnx"):
        raise DcnError(
            "export needs the package onnx; run scripts/setup.sh onnx, or pip install it"
        )
    from caffe_dcn.exporting import network

    out = arguments.out or arguments.run / "model.onnx"
    network.export(caffe_dcn.load(arguments.run, arguments.weights), out)
    print(f"Wrote {out}")


def offsets(arguments: Namespace) -> None:
    """draw where a model samples on an image, or tabulate its effective dilation"""
    from caffe_dcn.offsets import dilation_table, figure
    from caffe_dcn.offsets.fields import Sampler

    sampler = Sampler(caffe_dcn.load(arguments.run, arguments.weights, arguments.gpu))
    if image := arguments.image:
        out = arguments.out or Path(f"{image.stem}_offsets.png")
        figure.write(sampler, image, out, arguments.at, arguments.group, arguments.layers)
        print(f"Wrote {out}", file=sys.stderr if arguments.json else sys.stdout)
    if arguments.data or arguments.json or not image:
        report = dilation_table.report(sampler, arguments.split, arguments.data)
        if arguments.json:
            _print_json(report, arguments.split, sampler.model.weights)
        else:
            print(*dilation_table.table(report), sep="\n")


def check(arguments: Namespace) -> None:
    """compare each layer's results on your GPUs with those on the CPU"""
    from caffe_dcn.evaluation import gpu_check
    from caffe_dcn.runtime.devices import usable_gpus

    wrong = 0
    for gpu in usable_gpus(arguments.gpu or ()):
        print(f"GPU {gpu}: the largest difference from the CPU, as a share of the largest value")
        for kind, error, array in gpu_check.compare(gpu):
            agrees = error <= gpu_check.tolerance()
            print(f"  {kind:24}{error:8.1e}  {'ok' if agrees else f'WRONG: {array}'}")
            wrong += not agrees
    if wrong:
        raise DcnError(f"{wrong} of these differ by more than {gpu_check.tolerance():g}")


def _print_json(report: dict[str, Any], split: str, weights: Path) -> None:
    print(json.dumps(report | {"split": split, "weights": str(weights)}))


def _model_and_options(arguments: Namespace) -> tuple[Any, dict[str, Any]]:
    model = caffe_dcn.load(arguments.run, arguments.weights, arguments.gpu)
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    own, foreign = _DETECTOR_OPTIONS, _SEGMENTER_OPTIONS
    if not detects(model.run.model):
        own, foreign = foreign, own  # type: ignore[assignment]
    if misplaced := [name for name in foreign if name in given]:
        raise DcnError(f"--{misplaced[0].replace('_', '-')} does not apply to {model.run.model}")
    return model, {name: given[name] for name in own if name in given}
