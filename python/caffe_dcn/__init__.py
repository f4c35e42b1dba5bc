"""Deformable ConvNets for Caffe."""

# Imports come late: the plugin installer uses this package before anything is built.
from __future__ import annotations

from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from caffe_dcn.runtime.errors import DcnError, explaining

if TYPE_CHECKING:
    from caffe_dcn.inference.crf import dense_crf
    from caffe_dcn.inference.detector import Detector
    from caffe_dcn.inference.segmenter import Segmenter

__all__ = ["DcnError", "dense_crf", "load"]


def load(
    run: str | PathLike[str], weights: str | PathLike[str] | None = None, gpu: int | None = None
) -> Segmenter | Detector:
    """The model of a run folder, with its newest snapshot or the given caffemodel.

    It runs on the GPU of that number, or else on the CPU, from whichever thread calls it.
    """
    from caffe_dcn.inference.detector import Detector
    from caffe_dcn.inference.segmenter import Segmenter
    from caffe_dcn.recipes.models import MODELS, detects
    from caffe_dcn.runs.run import OTHER_NETWORK, Run
    from caffe_dcn.runtime.run_files import MANIFEST

    with explaining("run and weights must be paths", TypeError):
        folder, file = Path(run), None if weights is None else Path(weights)
    if gpu is not None and (isinstance(gpu, bool) or not isinstance(gpu, Integral) or gpu < 0):
        raise DcnError(f"gpu must be a GPU's number or None, got {gpu!r}")
    with explaining(f"cannot read {run}", OSError):
        opened = Run.open(folder)
    if opened.model == OTHER_NETWORK:
        raise DcnError(f"{run} is neither a segmenter nor a detector; run it with pycaffe")
    if opened.model not in MODELS:
        raise DcnError(f"{folder / MANIFEST} names no known model: {opened.model}")
    kind = Detector if detects(opened.model) else Segmenter
    return kind(opened, file, gpu)


def __getattr__(name: str) -> object:
    if name != "dense_crf":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from caffe_dcn.inference.crf import dense_crf

    return dense_crf
