"""The labelled images to score on: a run folder's own copy, or a dataset's files."""

from collections.abc import Callable, Iterator

from tqdm import tqdm

from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import StoredRecords
from caffe_dcn.errors import DcnError
from caffe_dcn.images import Pixels, decode
from caffe_dcn.parallel import map_ahead
from caffe_dcn.pycaffe import Message
from caffe_dcn.run import Run, lmdb_name


class Split:
    def __init__(self, run: Run, name: str, dataset: Dataset | None) -> None:
        self.name = name
        self.classes = dataset.classes if dataset else run.classes
        self._source: SplitReader | StoredRecords
        if dataset:
            self._source = SplitReader(dataset, name, run.ignore_label)
        elif name in run.stored_splits():
            self._source = StoredRecords(run.folder / lmdb_name(name))
        else:
            raise DcnError(
                f"{run.folder} holds no split '{name}', only: {', '.join(run.stored_splits())}. "
                "Choose one with --split, or name a dataset with --data."
            )

    def __len__(self) -> int:
        return len(self._source)

    def images(
        self, doing: str, wanted: Callable[[int, Message], bool] = lambda position, record: True
    ) -> Iterator[tuple[Message, Pixels]]:
        """Each record with its pixels, behind a progress bar."""
        source = self._source
        records = (it.record for it in source) if isinstance(source, SplitReader) else iter(source)
        counted = enumerate(tqdm(records, f"{doing} {self.name}", len(self), unit="image"))
        chosen = (record for position, record in counted if wanted(position, record))
        return map_ahead(lambda record: (record, decode(record.image, "RGB")), chosen)
