"""Scores a model on a labelled split."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from caffe_dcn.datasets import open_dataset
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import StoredRecords
from caffe_dcn.errors import DcnError
from caffe_dcn.images import Pixels, decode
from caffe_dcn.metrics import Confusion
from caffe_dcn.parallel import map_ahead
from caffe_dcn.pycaffe import Message
from caffe_dcn.run import Run, lmdb_name
from caffe_dcn.segmenter import Segmenter


@dataclass(frozen=True)
class Scores:
    """In percent. The mean leaves out classes without a score."""

    images: int
    mean_iou: float
    class_iou: dict[str, float | None]


def evaluate(model: Segmenter, split: str = "val", data: Path | None = None) -> Scores:
    """Scores a split that the run folder holds, or one of the dataset at `data`."""
    run = model.run
    records, count = _records(run, split, data)
    confusion = Confusion(len(run.classes))
    for image, truth in tqdm(map_ahead(_decode, records), f"Scoring {split}", count, unit="image"):
        confusion.add(truth, model(image))
    if not confusion.counts.any():
        raise DcnError(f"split '{split}' has no labelled pixels")

    class_iou = dict(zip(run.classes, confusion.iou(), strict=True))
    # A class list may name the ignored label, as "unlabelled" for instance.
    if run.ignore_label < len(run.classes):
        class_iou[run.classes[run.ignore_label]] = None
    return Scores(count, fmean(iou for iou in class_iou.values() if iou is not None), class_iou)


def _records(run: Run, split: str, data: Path | None) -> tuple[Iterable[Message], int]:
    if data is None:
        if split not in run.stored_splits():
            raise DcnError(
                f"{run.folder} holds no split '{split}', only: {', '.join(run.stored_splits())}. "
                "Choose one with --split, or name a dataset with --data."
            )
        stored = StoredRecords(run.folder / lmdb_name(split))
        return stored, len(stored)
    dataset = open_dataset(data)
    if dataset.classes != run.classes:
        raise DcnError(f"{data} has the classes {dataset.classes}, but the model has {run.classes}")
    reader = SplitReader(dataset, split, run.ignore_label)
    return (sample.record for sample in reader), len(reader)


def _decode(record: Message) -> tuple[Pixels, Pixels]:
    return decode(record.image, "RGB"), decode(record.mask, "L")
