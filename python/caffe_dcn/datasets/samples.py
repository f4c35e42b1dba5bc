"""Checks a split's files and turns them into the records that an LMDB holds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from caffe_dcn.datasets.dataset import Dataset, Entry, Labelled, Size
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import Levels, read_storable_image
from caffe_dcn.runtime.parallel import map_ahead
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2


@dataclass(frozen=True)
class Sample:
    record: Message  # an ImageSample
    size: Size
    labelled: Labelled


class SplitReader:
    """Yields the good samples of a split, then raises one error that lists every bad file."""

    def __init__(
        self,
        dataset: Dataset,
        split: str,
        ignore_label: int,
        levels: Levels | None = None,
        training: bool = False,
    ) -> None:
        self._dataset = dataset
        self._split = split
        self._entries = dataset.entries(split, training)
        self._ignore_label = ignore_label
        self._levels = levels

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Sample]:
        problems = []
        for outcome in map_ahead(self._try_to_read, self._entries):
            try:
                if isinstance(outcome, DcnError):
                    raise outcome
                outcome.labelled.compare()
            except DcnError as error:
                problems.append(str(error))
            else:
                yield outcome
        if problems:
            heading = (
                f"{len(problems)} of {len(self)} samples in split '{self._split}' are unusable"
            )
            raise DcnError.listing(heading, problems)

    def _try_to_read(self, entry: Entry) -> Sample | DcnError:
        try:
            return self._read(entry)
        except DcnError as error:
            return error

    def _read(self, entry: Entry) -> Sample:
        image, size = read_storable_image(entry.image, self._levels)
        name = os.fsencode(os.path.relpath(entry.image, self._dataset.root))
        record = caffe_pb2.ImageSample(name=name.decode(errors="replace"), image=image)
        return Sample(record, size, self._dataset.annotate(entry, size, record, self._ignore_label))
