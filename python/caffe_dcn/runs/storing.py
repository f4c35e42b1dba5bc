"""Copies a dataset's splits into a run folder."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from caffe_dcn.datasets.boxes import BoxDataset
from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.levels import fit_levels
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import write_records
from caffe_dcn.datasets.survey import Survey
from caffe_dcn.runs.run import Run
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import Pixels, decode
from caffe_dcn.runtime.progress import image_progress
from caffe_dcn.runtime.pycaffe import Message


def store_splits(
    dataset: Dataset,
    folder: Path,
    train_split: str,
    ignore_label: int,
    propose: Callable[[Pixels], np.ndarray] | None = None,
) -> Survey:
    """Stores the training split, and val if there is one."""
    survey = Survey(fit_levels([it.image for it in dataset.entries(train_split)]))

    def records(split: str) -> Iterator[Message]:
        reader = SplitReader(dataset, split, ignore_label, survey.levels, split == train_split)
        for sample in image_progress(reader, f"Reading {split}"):
            if split == train_split:
                survey.add(sample)
                if propose:
                    boxes = propose(decode(sample.record.image, "RGB"))
                    sample.record.proposal.extend(boxes.ravel().tolist())
            yield sample.record

    problems = []
    for split in dict.fromkeys([train_split, *({"val"} & set(dataset.splits()))]):
        database = folder / run_files.lmdb_name(split)
        database.parent.mkdir(exist_ok=True)
        try:
            write_records(database, records(split))
        except DcnError as error:
            problems.append(str(error))
    if problems:
        raise DcnError("\n".join(problems))
    if isinstance(dataset, BoxDataset) and not survey.classes:
        raise DcnError(f"split '{train_split}' has no objects, so there is nothing to learn")
    if not isinstance(dataset, BoxDataset) and len(survey.classes) < 2:
        raise DcnError(
            "the training masks show fewer than two classes, so there is nothing to learn. Each "
            f"pixel must hold its class's index, from 0; {ignore_label} means unlabelled."
        )
    return survey


def with_dataset(made: Run, dataset: Dataset, train_split: str, survey: Survey) -> Run:
    """Adds what a run must remember of the splits that it stores."""
    made = replace(made, preprocessing=replace(made.preprocessing, levels=survey.levels))
    if not isinstance(dataset, BoxDataset):
        return made
    usual = dataset.category_ids(train_split)
    own = {split: dataset.category_ids(split) for split in made.stored_splits()}
    others = {split: ids for split, ids in own.items() if ids and ids != usual}
    return replace(made, category_ids=usual, split_category_ids=others)
