"""The one rule by which a dataset's photos of more than 8 bits are brought down to 8."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import Levels, is_deep, opened, upright_values
from caffe_dcn.runtime.parallel import map_ahead

_STRAY_PERCENT = 0.01  # of a photo's pixels, at each end: a sensor's dead and hot ones


class _Span(NamedTuple):
    photo: Path
    low: float
    high: float
    is_float: bool


def fit_levels(photos: Sequence[Path]) -> Levels | None:
    """The darkest and the brightest value of any such photo, or None if there is none."""
    if not (spans := list(filter(None, map_ahead(_span, photos)))):
        return None
    if len(kinds := {it.is_float: it.photo for it in spans}) > 1:
        raise DcnError(
            f"{kinds[True]} holds floating-point values and {kinds[False]} whole numbers, "
            "so no one range suits both; save all the photos alike"
        )
    black, white = min(it.low for it in spans), max(it.high for it in spans)
    return black, white if white > black else black + 1


def _span(photo: Path) -> _Span | None:
    # A bad file is listed with the others when the split is read.
    with suppress(DcnError), opened(photo) as picture:
        if is_deep(picture):
            values = upright_values(picture)
            ends = _STRAY_PERCENT, 100 - _STRAY_PERCENT
            low, high = np.percentile(values[np.isfinite(values)], ends, method="nearest").tolist()
            return _Span(photo, low, high, values.dtype.kind == "f")
    return None
