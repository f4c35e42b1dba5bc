"""Makes a run folder from other projects' files."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from caffe_dcn import run
from caffe_dcn.creation import store_splits
from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.boxes import BACKGROUND
from caffe_dcn.datasets.dataset import IGNORED, Dataset, read_classes
from caffe_dcn.datasets.usual_classes import usual_classes
from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.files import appearing_whole
from caffe_dcn.importing.forks import import_prototxts
from caffe_dcn.importing.imported import Imported
from caffe_dcn.importing.release import import_checkpoint
from caffe_dcn.networks.blocks import INPUT, PROBABILITIES
from caffe_dcn.networks.detectors import CLASS_PROBABILITIES
from caffe_dcn.options import DETECTORS, NewOptions
from caffe_dcn.pycaffe import Net, caffe, make_net, write_prototxt
from caffe_dcn.weights.caffemodel import assign, write_caffemodel
from caffe_dcn.weights.initial import followers, new_layers


def import_run(
    files: Sequence[Path], folder: Path, class_file: Path | None = None, data: Path | None = None
) -> list[str]:
    """Either makes the whole folder or leaves nothing. Returns notes for the user."""
    with appearing_whole(folder) as draft, explaining("the network is not valid", ValueError):
        imported = _read(files)
        for name, message in imported.prototxts.items():
            write_prototxt(message, draft / name)
        classes: list[str] = []
        category_ids = None
        if imported.model != run.OTHER_NETWORK:
            caffe.set_random_seed(0)
            net = make_net(imported.prototxts[run.DEPLOY_NET])
            _write_weights(imported, net, draft)
            classes, dataset = _classes(imported, _class_count(imported, net), class_file, data)
            if dataset:
                store_splits(dataset, NewOptions(imported.model), None, draft)
                category_ids = getattr(dataset, "category_ids", None)
            elif run.SOLVER in imported.prototxts:
                imported.notes.append("To train it, import it with --data.")
        elif data or class_file:
            raise DcnError("--data and --classes are for segmenters and detectors; this is neither")
        elif imported.weights:
            layers = imported.prototxts[run.DEPLOY_NET].layer
            write_caffemodel(layers, imported.weights, _first_snapshot(draft))
            _note_unused(imported, [it.name for it in layers])
        run.Run(
            draft, imported.model, classes, IGNORED, imported.preprocessing, category_ids
        ).write_manifest()
    return imported.notes


def _read(files: Sequence[Path]) -> Imported:
    if any(path.suffix == ".params" for path in files):
        if len(files) > 1:
            raise DcnError("an MXNet checkpoint is imported by itself")
        return import_checkpoint(files[0])
    caffemodels = [path for path in files if path.suffix == ".caffemodel"]
    if len(caffemodels) > 1:
        raise DcnError.listing("name only one caffemodel of these", map(str, caffemodels))
    texts = [path for path in files if path not in caffemodels]
    return import_prototxts(texts, next(iter(caffemodels), None))


def _first_snapshot(folder: Path) -> Path:
    path = folder / f"{run.SNAPSHOT_PREFIX}_iter_0.caffemodel"
    path.parent.mkdir()
    return path


def _note_unused(imported: Imported, layers: Sequence[str]) -> None:
    if unused := [name for name in imported.weights if name not in layers]:
        imported.notes.append(f"Left out the weights of: {', '.join(unused)}")


def _write_weights(imported: Imported, net: Net, folder: Path) -> None:
    """Weights for every layer make a snapshot. Training may also start from fewer."""
    layers, trains = imported.prototxts[run.DEPLOY_NET].layer, run.SOLVER in imported.prototxts
    if not imported.weights:
        imported.notes.append("There are no weights; import a caffemodel with it to run it.")
        if trains:
            net.save(str(folder / run.INITIAL_WEIGHTS))
        return
    fresh = [it for it in new_layers(layers) if trains and it not in imported.weights]
    sharing = followers(layers)
    assign(net, imported.weights, "the checkpoint", [*fresh, *sharing])
    _note_unused(imported, list(net.params))
    if trains:
        net.save(str(folder / run.INITIAL_WEIGHTS))
    if untrained := [it for it in fresh if it not in sharing]:
        imported.notes.append(f"These layers start from their fillers: {', '.join(untrained)}")
    elif trains:
        shutil.copyfile(folder / run.INITIAL_WEIGHTS, _first_snapshot(folder))
    else:
        net.save(str(_first_snapshot(folder)))


def _class_count(imported: Imported, net: Net) -> int:
    if imported.model in DETECTORS:
        return int(net.blobs[CLASS_PROBABILITIES].shape[1])
    _, classes, *size = net.blobs[PROBABILITIES].shape
    if size != list(net.blobs[INPUT].shape)[2:]:
        raise DcnError(f"a segmenter's scores must have its input's size, but they have {size}")
    return int(classes)


def _classes(
    imported: Imported, count: int, file: Path | None, data: Path | None
) -> tuple[list[str], Dataset | None]:
    """The names of the model's outputs, and the dataset with its labels in that order."""
    detects, dataset = imported.model in DETECTORS, None
    names = read_classes(file, 1, sys.maxsize) if file else []
    if names and detects and len(names) == count - 1:
        names.insert(0, BACKGROUND)
    if data:
        dataset = open_boxes(data, names) if detects else open_masks(data)
        if not names:
            names = dataset.classes
            imported.notes.append(f"Took the model's classes to be, in order: {', '.join(names)}")
        elif names != dataset.classes:
            raise DcnError(f"{data} has the classes {dataset.classes}, but {file} has {names}")
    elif not names:
        source, names = usual_classes(count)
        imported.notes.append(f"Named the {count} classes {source}; --classes gives other names.")
    if len(names) != count:
        raise DcnError(
            f"the model has {count} classes, but {file or data} has {len(names)}. "
            "To learn other classes, import it without them and give the run to new --weights."
        )
    return names, dataset
