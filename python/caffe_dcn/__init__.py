"""Deformable ConvNets for Caffe."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from caffe_dcn.errors import DcnError

if TYPE_CHECKING:
    from caffe_dcn.segmenter import Segmenter

__all__ = ["DcnError", "load"]


def load(run: str | PathLike[str], weights: str | PathLike[str] | None = None) -> Segmenter:
    """The model of a run folder, with its newest snapshot or the given caffemodel."""
    # Imported late: the plugin installer uses this package before Caffe is built.
    from caffe_dcn.run import Run
    from caffe_dcn.segmenter import Segmenter

    return Segmenter(Run.open(Path(run)), None if weights is None else Path(weights))
