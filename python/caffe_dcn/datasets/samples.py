"""Checks a split's files and turns them into the records that an LMDB holds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.datasets.dataset import IGNORED, Dataset, Entry
from caffe_dcn.errors import DcnError
from caffe_dcn.images import encode_png, read_mask, read_storable_image
from caffe_dcn.parallel import map_ahead
from caffe_dcn.pycaffe import Message, caffe_pb2


@dataclass(frozen=True)
class Sample:
    record: Message  # an ImageSample
    size: tuple[int, int]
    class_pixels: NDArray[np.int64]


class SplitReader:
    """Yields the good samples of a split, then raises one error that lists every bad file."""

    def __init__(self, dataset: Dataset, split: str, ignore_label: int) -> None:
        self._dataset = dataset
        self._split = split
        self._entries = dataset.entries(split)
        self._labels = dataset.labels(ignore_label)
        self._ignore_label = ignore_label

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Sample]:
        problems = []
        for outcome in map_ahead(self._try_to_read, self._entries):
            if isinstance(outcome, str):
                problems.append(outcome)
            else:
                yield outcome
        if problems:
            heading = (
                f"{len(problems)} of {len(self)} samples in split '{self._split}' are unusable"
            )
            raise DcnError.listing(heading, problems)

    def _try_to_read(self, entry: Entry) -> Sample | str:
        try:
            return self._read(entry)
        except DcnError as error:
            return str(error)

    def _read(self, entry: Entry) -> Sample:
        image, size = read_storable_image(entry.image)
        mask = read_mask(entry.mask, self._labels)
        if mask.shape != size:
            turned = " (after any EXIF rotation)" if mask.shape == size[::-1] else ""
            raise DcnError(
                f"{entry.mask}: is {mask.shape[1]}x{mask.shape[0]}, "
                f"but its image is {size[1]}x{size[0]}{turned}"
            )
        values, counts = np.unique_counts(mask)
        if unknown := [value for value in values.tolist() if value not in self._labels]:
            raise DcnError(
                f"{entry.mask}: label {', '.join(map(str, unknown[:5]))} is none of the "
                f"{len(self._dataset.classes)} classes, nor --ignore-label {self._ignore_label}"
            )
        classes = np.array([self._labels[value] for value in values.tolist()], np.uint8)
        name = os.fsencode(os.path.relpath(entry.image, self._dataset.root)).decode(
            errors="replace"
        )
        stored_mask = encode_png(classes[np.searchsorted(values, mask)])
        class_pixels = np.bincount(classes, counts, IGNORED)[: len(self._dataset.classes)]
        record = caffe_pb2.ImageSample(name=name, image=image, mask=stored_mask)
        return Sample(record, size, class_pixels.astype(np.int64))
