"""Makes a run folder from other projects' files."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.boxes import BACKGROUND
from caffe_dcn.datasets.dataset import Dataset, numbered_classes, read_classes
from caffe_dcn.datasets.usual_classes import USUAL_CLASSES
from caffe_dcn.importing.forks import Told, import_prototxts
from caffe_dcn.importing.imported import Imported
from caffe_dcn.importing.release import import_checkpoint
from caffe_dcn.networks.blocks import INPUT, PROBABILITIES
from caffe_dcn.networks.heads.detectors import CLASS_PROBABILITIES
from caffe_dcn.networks.initial_weights import followers, new_layers
from caffe_dcn.recipes.models import detects
from caffe_dcn.runs.run import OTHER_NETWORK, Run
from caffe_dcn.runs.storing import store_splits, with_dataset
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import writing_folder
from caffe_dcn.runtime.pycaffe import Net, caffe, make_net, save_net, write_prototxt
from caffe_dcn.runtime.wiring import ancestors
from caffe_dcn.weights.caffemodel import assign, require_finite, write_caffemodel

_FIRST_SNAPSHOT = f"{run_files.SNAPSHOT_PREFIX}_iter_0.caffemodel"


def import_run(
    files: Sequence[Path],
    folder: Path,
    class_file: Path | None = None,
    data: Path | None = None,
    mean: Sequence[float] | None = None,
    scale: float | None = None,
) -> list[str]:
    """Either makes the whole folder or leaves nothing. Returns notes for the user."""
    with (
        writing_folder(folder, run_files.MANIFEST) as draft,
        explaining("the network is not valid", ValueError),
    ):
        imported = _read(files, Told(mean, scale, has_classes=bool(class_file or data)))
        if imported.model == OTHER_NETWORK:
            made = _write_other(imported, draft)
        else:
            made = _write_model(imported, draft, files, class_file, data)
        for name, message in imported.prototxts.items():
            write_prototxt(message, draft / name)
        made.write_manifest()
    return imported.notes


def _read(files: Sequence[Path], told: Told) -> Imported:
    if not any(path.suffix == ".params" for path in files):
        return import_prototxts(files, told)
    if len(files) > 1 or told.mean or told.scale:
        raise DcnError("an MXNet checkpoint is imported by itself, without --mean or --scale")
    return import_checkpoint(files[0])


def _write_other(imported: Imported, folder: Path) -> Run:
    if imported.weights:
        require_finite(imported.weights, "the checkpoint")
        nets = (
            imported.prototxts.get(name) for name in (run_files.TRAIN_NET, run_files.DEPLOY_NET)
        )
        layers = {layer.name: layer for net in nets if net for layer in net.layer}
        write_caffemodel(list(layers.values()), imported.weights, folder / _FIRST_SNAPSHOT)
        _note_unused(imported, list(layers))
        if solver := imported.prototxts.get(run_files.SOLVER):
            solver.weights.append(_FIRST_SNAPSHOT)
    return Run(folder, imported.model, [], imported.ignore_label, imported.preprocessing)


def _write_model(
    imported: Imported,
    folder: Path,
    files: Sequence[Path],
    class_file: Path | None,
    data: Path | None,
) -> Run:
    caffe.set_random_seed(0)
    net = make_net(imported.prototxts[run_files.DEPLOY_NET])
    count = _class_count(imported, net)
    _write_weights(imported, net, folder)
    names = (
        _listed_classes(class_file, count, imported)
        if class_file
        else _usual_classes(files, count, imported)
    )
    dataset = _open_dataset(data, names, imported) if data else None
    if not (names := dataset.classes if dataset else names):
        names = numbered_classes(count)
        imported.notes.append(f"Named the {count} classes by number; --classes gives their names.")
    if len(names) != count:
        raise DcnError(
            f"the model has {count} classes, but {class_file or data} has {len(names)}. "
            "To learn other classes, import it without them and give the run to new --weights."
        )
    made = Run(folder, imported.model, names, imported.ignore_label, imported.preprocessing)
    if not dataset:
        imported.notes += ["To train it, import it with --data."] * (
            run_files.SOLVER in imported.prototxts
        )
        return made
    survey = store_splits(dataset, folder, "train", imported.ignore_label)
    return with_dataset(made, dataset, "train", survey)


def _note_unused(imported: Imported, layers: Sequence[str]) -> None:
    if unused := [name for name in imported.weights if name not in layers]:
        imported.notes.append(f"Left out the weights of: {', '.join(unused)}")


def _write_weights(imported: Imported, net: Net, folder: Path) -> None:
    """Weights for every layer make a snapshot. Training may also start from fewer."""
    layers, trains = (
        imported.prototxts[run_files.DEPLOY_NET].layer,
        run_files.SOLVER in imported.prototxts,
    )
    fresh = [it for it in new_layers(layers) if trains and it not in imported.weights]
    sharing = followers(layers)
    optional = [*fresh, *sharing] if imported.weights else list(net.params)
    assign(net, imported.weights | imported.constants, "the checkpoint", optional)
    _note_unused(imported, list(net.params))
    if trains:
        save_net(net, folder / run_files.INITIAL_WEIGHTS)
    if not imported.weights:
        imported.notes.append("There are no weights; import a caffemodel with it to run it.")
    elif untrained := [it for it in fresh if it not in sharing]:
        imported.notes.append(f"These layers start from their fillers: {', '.join(untrained)}")
    else:
        save_net(net, folder / _FIRST_SNAPSHOT)


def _class_count(imported: Imported, net: Net) -> int:
    if detects(imported.model):
        return int(net.blobs[CLASS_PROBABILITIES].shape[1])
    _, classes, *size = net.blobs[PROBABILITIES].shape
    if size != list(net.blobs[INPUT].shape)[2:]:
        raise DcnError(f"a segmenter's scores must have its input's size, but they have {size}")
    if not 2 <= classes <= 255:
        raise DcnError(f"a segmenter has 2 to 255 classes, but this network has {classes} outputs")
    return int(classes)


def _listed_classes(file: Path, count: int, imported: Imported) -> list[str]:
    if str(file) in USUAL_CLASSES and not file.is_file():
        return USUAL_CLASSES[str(file)]
    names = read_classes(file, 1, sys.maxsize)
    lacks_background = detects(imported.model) and len(names) == count - 1
    return [BACKGROUND, *names] if lacks_background else names


def _usual_classes(files: Sequence[Path], count: int, imported: Imported) -> list[str]:
    """Those of a public dataset, if a file is named after it and the number fits."""
    words = {word for it in files for word in re.findall("[a-z]+", it.name.lower())}
    for dataset, names in USUAL_CLASSES.items():
        if dataset in words and len(names) == count:
            imported.notes.append(
                f"Named the classes as in {dataset}; --classes gives other names."
            )
            return names
    return []


def _open_dataset(data: Path, names: list[str], imported: Imported) -> Dataset:
    """With its labels in the model's order."""
    if not detects(imported.model):
        return open_masks(data, names)
    # A mask holds the model's own indices, but boxes have only names.
    scoring = ancestors(imported.prototxts[run_files.DEPLOY_NET].layer, [CLASS_PROBABILITIES])
    classifier = [it.name for it in scoring if it.type in ("Convolution", "InnerProduct")]
    if not names and all(it in imported.weights for it in classifier):
        raise DcnError(
            f"{data} does not say in which order the model learnt its classes; give --classes FILE"
        )
    return open_boxes(data, names)
