"""Reads Debian's copy of Zalando Research's Fashion-MNIST, and writes it as LMDBs for LeNet.

Usage: python fashion_mnist.py MODEL_FOLDER
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.datasets.store import write_records
from caffe_dcn.runtime.pycaffe import caffe
from caffe_dcn.runtime.run_files import lmdb_name

SOURCE = Path("/usr/share/datasets/fashion-mnist")  # the package dataset-fashion-mnist
ITEM_SIDE = 28

Bytes = NDArray[np.uint8]


def read_split(split: str) -> tuple[Bytes, Bytes]:
    """The pictures and the labels of "train" or "val"."""

    def read(name: str, header_size: int) -> Bytes:
        path = SOURCE / f"{'train' if split == 'train' else 't10k'}-{name}-ubyte.gz"
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_size)

    return read("images-idx3", 16).reshape(-1, ITEM_SIDE, ITEM_SIDE), read("labels-idx1", 8)


if __name__ == "__main__":
    for split in ("train", "val"):
        database = Path(sys.argv[1], lmdb_name(split))
        database.mkdir(parents=True)
        pictures, labels = read_split(split)
        write_records(
            database, map(caffe.io.array_to_datum, pictures[:, None], labels.tolist(), strict=True)
        )
