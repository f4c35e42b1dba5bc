"""The labelled images to score on: a run folder's own copy, or a dataset's files."""

from collections.abc import Callable, Iterator

from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import StoredRecords, image_digest
from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import Pixels, decode
from caffe_dcn.runtime.parallel import map_ahead
from caffe_dcn.runtime.progress import image_progress
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2, read_prototxt
from caffe_dcn.runtime.run_files import TRAIN_NET, lmdb_name
from caffe_dcn.runtime.wiring import runs_in


def image_counts(run: Run, scored: list[str]) -> dict[str, int]:
    """For a report, from the digests of the images that it scored."""
    learnt = _training_images(run)
    return {"images": len(scored), "trained_on": sum(it in learnt for it in scored)}


def _training_images(run: Run) -> set[str]:
    """The digests of those that the run learns from, as far as its folder still holds them."""
    if not (path := run.folder / TRAIN_NET).exists():
        return set()
    sources = {
        run.folder / it.image_sample_data_param.source
        for it in read_prototxt(caffe_pb2.NetParameter(), path).layer
        if it.type == "ImageSampleData" and runs_in(it, caffe_pb2.TRAIN)
    }
    return {
        image_digest(it) for source in sources if source.is_dir() for it in StoredRecords(source)
    }


class Split:
    def __init__(self, run: Run, name: str, dataset: Dataset | None) -> None:
        self.name = name
        self.classes = dataset.classes if dataset else run.classes
        self._source: SplitReader | StoredRecords
        if dataset:
            self._source = SplitReader(dataset, name, run.ignore_label, run.preprocessing.levels)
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
        counted = enumerate(image_progress(records, f"{doing} {self.name}", len(self)))
        chosen = (record for position, record in counted if wanted(position, record))
        return map_ahead(lambda record: (record, decode(record.image, "RGB")), chosen)
