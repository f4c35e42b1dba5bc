"""The settings that py-faster-rcnn and its descendants keep outside their prototxts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.pycaffe import read_text

_DEVIATIONS = [0.1, 0.1, 0.2, 0.2]
_OF_BOTH_PHASES = {"SCALES": [600], "MAX_SIZE": 1000, "RPN_NMS_THRESH": 0.7, "RPN_MIN_SIZE": 16}
# What py-faster-rcnn does where a file says nothing.
_DEFAULTS: dict[str, Any] = {
    "PIXEL_MEANS": [102.9801, 115.9465, 122.7717],
    **{f"{phase}.{key}": it for phase in ("TRAIN", "TEST") for key, it in _OF_BOTH_PHASES.items()},
    "TEST.RPN_PRE_NMS_TOP_N": 6000,
    "TEST.RPN_POST_NMS_TOP_N": 300,
    "TRAIN.RPN_PRE_NMS_TOP_N": 12_000,
    "TRAIN.RPN_POST_NMS_TOP_N": 2000,
    "TRAIN.RPN_POSITIVE_OVERLAP": 0.7,
    "TRAIN.RPN_NEGATIVE_OVERLAP": 0.3,
    "TRAIN.RPN_FG_FRACTION": 0.5,
    "TRAIN.RPN_BATCHSIZE": 256,
    "TRAIN.RPN_NORMALIZE_TARGETS": False,
    "TRAIN.RPN_NORMALIZE_STDS": _DEVIATIONS,
    "TRAIN.BATCH_SIZE": 128,
    "TRAIN.FG_FRACTION": 0.25,
    "TRAIN.FG_THRESH": 0.5,
    "TRAIN.BG_THRESH_LO": 0.1,
    "TRAIN.BBOX_NORMALIZE_STDS": _DEVIATIONS,
    "TRAIN.USE_FLIPPED": True,
}
# Ours works in just this way.
_FIXED: dict[str, Any] = {
    "TEST.BBOX_REG": True,
    "TEST.HAS_RPN": True,
    "TEST.NMS": 0.3,
    "TEST.SVM": False,
    "TRAIN.BBOX_NORMALIZE_MEANS": [0, 0, 0, 0],
    "TRAIN.BBOX_NORMALIZE_TARGETS": True,
    "TRAIN.BBOX_NORMALIZE_TARGETS_PRECOMPUTED": True,
    "TRAIN.BBOX_REG": True,
    "TRAIN.BG_THRESH_HI": 0.5,
    "TRAIN.HAS_RPN": True,
    "TRAIN.IMS_PER_BATCH": 1,
    "TRAIN.PROPOSAL_METHOD": "gt",
    "TRAIN.RPN_CLOBBER_POSITIVES": False,
    "TRAIN.RPN_NORMALIZE_MEANS": [0, 0, 0, 0],
}
# These change no result, or show in the prototxts.
_PASSED_OVER = """EXP_DIR GPU_ID RNG_SEED USE_GPU_NMS ROOT_DIR DATA_DIR MODELS_DIR MATLAB
TEST.AGNOSTIC TRAIN.AGNOSTIC TRAIN.ASPECT_GROUPING TRAIN.SNAPSHOT_INFIX TRAIN.SNAPSHOT_ITERS
TRAIN.USE_PREFETCH"""


@dataclass(frozen=True)
class RcnnConfig:
    given: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> RcnnConfig:
        with explaining(f"cannot read {path}", yaml.YAMLError, AttributeError, RecursionError):
            given: dict[str, Any] = {}
            for key, value in load_yaml(read_text(path)).items():
                is_group = isinstance(value, dict)
                given |= {f"{key}.{k}": it for k, it in value.items()} if is_group else {key: value}
        if not given:
            raise DcnError(f"{path} is empty")
        if unmatched := [f"{key}: {it}" for key, it in given.items() if not _matches(key, it)]:
            raise DcnError.listing(f"{path} has settings that nothing here matches", unmatched)
        return cls({key: _shaped(key, it) for key, it in given.items() if key in _DEFAULTS})

    @classmethod
    def usual(cls, mines_hard_examples: bool) -> RcnnConfig:
        """What the sources' own files for end-to-end training change."""
        mining = {"BATCH_SIZE": -1, "RPN_PRE_NMS_TOP_N": 6000, "RPN_POST_NMS_TOP_N": 300}
        changes = {"BG_THRESH_LO": 0, **(mining if mines_hard_examples else {})}
        return cls({f"TRAIN.{key}": it for key, it in changes.items()})

    def __getitem__(self, key: str) -> Any:
        return self.given.get(key, _DEFAULTS[key])

    def preprocessing(self) -> Preprocessing:
        blue, green, red = self["PIXEL_MEANS"]
        return Preprocessing((blue, green, red), self["TEST.SCALES"][0], self["TEST.MAX_SIZE"])


def load_yaml(text: str) -> Any:
    return yaml.safe_load(text.replace("!!python/tuple", "")) or {}


def _shaped(key: str, value: Any) -> Any:
    return np.ravel(value).tolist() if isinstance(_DEFAULTS[key], list) else value


def _matches(key: str, value: Any) -> bool:
    if key not in _DEFAULTS:
        return key in _PASSED_OVER.split() or (key in _FIXED and value == _FIXED[key])
    usual = np.asarray(_DEFAULTS[key])
    try:
        given = np.asarray(_shaped(key, value))
    except ValueError:
        return False
    kinds = "if" if usual.dtype.kind == "f" else usual.dtype.kind
    return given.shape == usual.shape and given.dtype.kind in kinds
