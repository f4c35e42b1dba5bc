"""The choices that make up a recipe."""

from dataclasses import dataclass, field
from typing import Any

from caffe_dcn.networks.blocks import USUAL_OFFSETS, OffsetLearning
from caffe_dcn.networks.heads.detectors import Sampling
from caffe_dcn.networks.heads.region_heads import POOLING_OFFSETS
from caffe_dcn.networks.heads.rpn import Anchors


@dataclass(frozen=True)
class Recipe:
    short_side: int  # 0 keeps each image's size
    max_long_side: int
    input_size: tuple[int, int]  # where the deploy network's starts
    augmentation: dict[str, Any]  # fields of ImageSampleDataParameter
    schedule: dict[str, Any]  # fields of SolverParameter
    head_lr_mult: float = 1
    score_map_lr_mult: float = 1  # R-FCN's
    frozen_stem: bool = True
    offsets: OffsetLearning = USUAL_OFFSETS
    pooling_offsets: OffsetLearning = POOLING_OFFSETS
    anchors: Anchors = field(default_factory=Anchors)
    sampling: Sampling = field(default_factory=Sampling)
