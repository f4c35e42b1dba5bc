"""Runs a layer on NumPy arrays through layer_probe.cpp: float or double, any SIMD target."""

import ctypes
from contextlib import contextmanager

import numpy as np
from places import PROJECT

import caffe_dcn.runtime.pycaffe  # noqa: F401  (loads the libcaffe that the probe must share)

_library = ctypes.CDLL(str(PROJECT / "build/cmake/liblayer_probe.so"))
_library.simd_targets.restype = ctypes.c_int64
_library.simd_target_name.restype = _library.run_layer.restype = ctypes.c_char_p

SIMD_TARGETS = {
    _library.simd_target_name(ctypes.c_int64(1 << bit)).decode(): 1 << bit
    for bit in range(63)
    if _library.simd_targets() >> bit & 1
}


class _Array(ctypes.Structure):
    _fields_ = (
        ("axes", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int)),
        ("data", ctypes.c_void_p),
        ("diff", ctypes.c_void_p),
        ("propagate_down", ctypes.c_int),
    )


@contextmanager
def running_on(target=None, threads=0):
    _library.configure(ctypes.c_int64(SIMD_TARGETS[target] if target else 0), threads)
    try:
        yield
    finally:
        _library.configure(ctypes.c_int64(0), 0)


def _run(prototxt, bottoms, parameters, tops):
    """Each blob is its data, its diff, and whether that is wanted."""
    arrays = [
        _Array(a.ndim, (ctypes.c_int * a.ndim)(*a.shape), a.ctypes.data, diff.ctypes.data, wanted)
        for a, diff, wanted in [*bottoms, *parameters, *tops]
    ]
    counts = map(len, (bottoms, parameters, tops))
    is_double = tops[0][0].dtype == np.float64
    array = (_Array * len(arrays))(*arrays)
    if error := _library.run_layer(prototxt.encode(), is_double, array, *counts):
        raise ValueError(error.decode())


def forward_in_double(prototxt, bottoms, top_shapes):
    bottoms = [np.ascontiguousarray(it, float) for it in bottoms]
    tops = [np.full(shape, np.nan) for shape in top_shapes]
    inputs, outputs = ([(it, np.zeros_like(it), False) for it in side] for side in (bottoms, tops))
    _run(prototxt, inputs, [], outputs)
    return tops


def run_layer(
    prototxt, bottoms, parameters, top_diff, *, skip=(), initial_diff=0, target=None, threads=0
):
    """Forward and backward, in top_diff's precision. Returns "top" and each NAME_diff.

    Gradients start at `initial_diff`, and those of the names in `skip` are not asked for.
    """
    dtype = top_diff.dtype
    data = {k: np.ascontiguousarray(v, dtype) for k, v in (bottoms | parameters).items()}
    diffs = {name: np.full_like(array, initial_diff) for name, array in data.items()}
    top = np.full(top_diff.shape, np.nan, dtype)
    blobs = [(data[name], diffs[name], name not in skip) for name in data]
    with running_on(target, threads):
        tops = [(top, top_diff.copy(), False)]
        _run(prototxt, blobs[: len(bottoms)], blobs[len(bottoms) :], tops)
    return {"top": top} | {f"{name}_diff": diff for name, diff in diffs.items()}


def assert_close(actual, expected, tolerance=None, least_scale=0):
    """Each array is within a share of its largest value: by default some 100 roundings."""
    for name, wanted in expected.items():
        share = tolerance or {4: 1e-5, 8: 1e-13}[actual[name].itemsize]
        limit = share * np.abs(wanted).max(initial=least_scale)
        np.testing.assert_allclose(actual[name], wanted, 0, limit, equal_nan=False, err_msg=name)


def finite_differences(top_of, values, top_diff, step):
    """The gradient of sum(top_of(values) * top_diff), by central differences."""
    slopes = np.empty_like(values)
    for index in np.ndindex(values.shape):
        change = np.zeros_like(values)
        change[index] = step
        rise = top_of(values + change) - top_of(values - change)
        slopes[index] = np.vdot(rise, top_diff) / (2 * step)
    return slopes
