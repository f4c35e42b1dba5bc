"""Where networks run. Caffe keeps that for each thread, and a new thread starts on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.pycaffe import caffe

_CPU = -1


def usable_gpus(wanted: Sequence[int] = ()) -> list[int]:
    """The wanted ones, or else all. It takes no memory on any of them."""
    with explaining("cannot use a GPU", RuntimeError):
        present = range(caffe._caffe.gpu_count())
    if absent := [gpu for gpu in wanted if gpu not in present]:
        raise DcnError(f"there is no GPU {absent[0]}: they are numbered 0 to {present[-1]}")
    return list(wanted or present)


@contextmanager
def running_on(gpu: int | None) -> Iterator[None]:
    """Puts this thread on a GPU, or with None on the CPU, and afterwards back."""
    previous = caffe._caffe.switch_device(_CPU if gpu is None else usable_gpus([gpu])[0])
    try:
        yield
    finally:
        caffe._caffe.switch_device(previous)
