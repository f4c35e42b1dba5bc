"""LMDBs of ImageSample records, keyed by their position as ten decimal digits."""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

import lmdb
from google.protobuf.message import DecodeError

from caffe_dcn.runtime.errors import explaining
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2

_RECORDS_PER_COMMIT = 32


def image_digest(record: Message) -> str:
    """Tells a photo by its contents, as another dataset's may have the same name."""
    return hashlib.sha256(record.image).hexdigest()[:16]


def write_records(path: Path, records: Iterable[Message]) -> None:
    items = ((b"%010d" % i, record.SerializeToString()) for i, record in enumerate(records))
    with (
        explaining(f"cannot write {path}", lmdb.Error),
        lmdb.open(os.fsencode(path), lock=False, sync=False, mode=0o777) as database,
    ):
        while batch := list(islice(items, _RECORDS_PER_COMMIT)):
            # LMDB's map does not grow by itself, and readers reserve all of it.
            used = (path / "data.mdb").stat().st_size
            database.set_mapsize(used + 2 * sum(len(value) for _, value in batch) + (1 << 20))
            with database.begin(write=True) as transaction:
                transaction.cursor().putmulti(batch, append=True)
        database.sync(True)


class _Reading:
    """LMDB lets a process open a database only once, so its readers share this."""

    def __init__(self, path: Path) -> None:
        self.database = lmdb.open(os.fsencode(path), readonly=True, lock=False)
        pages = self.database.info()["last_pgno"] + 1
        # Reading past the end of a mapped file would kill the process.
        if (path / "data.mdb").stat().st_size < pages * self.database.stat()["psize"]:
            self.database.close()
            raise lmdb.Error("data.mdb is truncated")


_open: WeakValueDictionary[tuple[int, int], _Reading] = WeakValueDictionary()
_opening = threading.Lock()


class StoredRecords:
    def __init__(self, path: Path) -> None:
        self._problem = f"cannot read {path}"
        with explaining(self._problem, lmdb.Error, OSError), _opening:
            file = (path / "data.mdb").stat()
            key = file.st_dev, file.st_ino
            self._shared = _open[key] = _open.get(key) or _Reading(path)
        self._database = self._shared.database

    def __len__(self) -> int:
        return int(self._database.stat()["entries"])

    def __iter__(self) -> Iterator[Message]:
        with explaining(self._problem, lmdb.Error, DecodeError), self._database.begin() as reading:
            for _, value in reading.cursor():
                yield caffe_pb2.ImageSample.FromString(value)
