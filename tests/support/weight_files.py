"""Weights from other projects."""

import struct

import pytest

from caffe_dcn import DcnError
from caffe_dcn.networks.trunks import pretrained


def params_file(arrays, version=0):
    """Version 0 is that of 2017."""
    parts = [struct.pack("<3Q", 0x112, 0, len(arrays))]
    for array in arrays.values():
        start = [b"", struct.pack("<I", 0xF993FAC8), struct.pack("<Ii", 0xF993FAC9, 0)][version]
        layout = f"<I{array.ndim}{'q' if version else 'I'}3i"
        parts += start, struct.pack(layout, array.ndim, *array.shape, 1, 0, 0)
        parts.append(array.astype("<f4").tobytes())
    names = (struct.pack("<Q", len(name)) + name.encode() for name in arrays)
    return b"".join([*parts, struct.pack("<Q", len(arrays)), *names])


def hub_file(backbone):
    try:
        return pretrained._download(f"timm/{backbone}.tv_in1k")
    except DcnError as error:
        pytest.skip(str(error))
