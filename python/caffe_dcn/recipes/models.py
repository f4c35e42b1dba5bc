"""What each model's name means. Nothing else switches on it.

The builders import late, so that the command line can list the models without loading Caffe.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from caffe_dcn.networks.trunks.names import ALIGNED_INCEPTION, BACKBONES, RESNETS

if TYPE_CHECKING:
    from caffe_dcn.networks.heads.region_heads import RegionHead
    from caffe_dcn.recipes.blueprint import Blueprint
    from caffe_dcn.runtime.pycaffe import Message

ATROUS_RATES = {"aspp-l": (6, 12, 18, 24), "aspp-s": (2, 4, 8, 12), "largefov": (12,)}


class Network(Protocol):
    @property
    def align(self) -> int: ...
    def train_net(self, data: dict[str, Any]) -> Message: ...
    def deploy_net(self, height: int, width: int) -> Message: ...


@dataclass(frozen=True)
class ModelKind:
    build: Callable[[Blueprint], Network]
    detects: bool  # then it is loaded and scored by its boxes, and otherwise by its masks
    options: tuple[str, ...]  # those of NewOptions that not every model has
    head_lr_mult: float  # in the fitted recipe; new layers have further to go than pretrained ones
    paper: str = "dcn"  # whose recipe --paper follows
    mines_hard_examples: bool = False  # in that recipe
    output_stride: int = 16
    backbones: tuple[str, ...] = (*RESNETS, ALIGNED_INCEPTION)
    msra_mean_bgr: tuple[float, float, float] | None = None  # if not that of MSRA's trunks


def _deeplab(it: Blueprint) -> Network:
    from caffe_dcn.networks.heads.deeplab import DeepLab

    return DeepLab(it.fitted_trunk, it.classes, it.recipe.head_lr_mult)


def _deeplab_v2(it: Blueprint) -> Network:
    from caffe_dcn.networks.heads.deeplab_v2 import DeepLabV2

    rates, multi_scale = ATROUS_RATES[it.options.head], it.options.multi_scale
    return DeepLabV2(it.fitted_trunk, it.classes, rates, multi_scale, it.recipe.head_lr_mult)


def _rpn(it: Blueprint, head: RegionHead | None = None) -> Network:
    from caffe_dcn.networks.heads.detectors import DetectorNet

    options, anchors = it.options, it.recipe.anchors
    return DetectorNet(
        it.fitted_trunk,
        it.classes,
        head,
        replace(anchors, sizes=tuple(options.anchor_sizes or anchors.sizes)),
        class_agnostic=options.class_agnostic,
        fixed_proposals=options.proposals is not None,
        rpn_lr_mult=it.recipe.head_lr_mult,
        sampling=it.recipe.sampling,
    )


def _faster_rcnn(it: Blueprint) -> Network:
    from caffe_dcn.networks.heads.region_heads import FasterRcnnHead

    return _rpn(it, FasterRcnnHead(*_region_head(it)))


def _rfcn(it: Blueprint) -> Network:
    from caffe_dcn.networks.heads.region_heads import RfcnHead

    return _rpn(it, RfcnHead(*_region_head(it), it.recipe.score_map_lr_mult))


def _region_head(it: Blueprint) -> tuple[int, bool, float, Any]:
    deformable = not (it.options.plain or it.options.plain_pooling)
    return it.classes, deformable, it.recipe.head_lr_mult, it.recipe.pooling_offsets


_TWO_STAGES = "anchor_sizes", "proposals", "plain_pooling"
MODELS = {
    "deeplab": ModelKind(_deeplab, False, ("ignore_label",), head_lr_mult=3),
    "deeplab-v2": ModelKind(
        _deeplab_v2,
        False,
        ("ignore_label", "head", "multi_scale"),
        head_lr_mult=1,  # ASPP's many taps get there anyway
        paper="deeplab-v2",
        output_stride=8,
        backbones=BACKBONES,
        msra_mean_bgr=(104.008, 116.669, 122.675),
    ),
    "rpn": ModelKind(_rpn, True, ("anchor_sizes", "class_agnostic"), head_lr_mult=20),
    "faster-rcnn": ModelKind(_faster_rcnn, True, _TWO_STAGES, head_lr_mult=20),
    "rfcn": ModelKind(_rfcn, True, _TWO_STAGES, head_lr_mult=20, mines_hard_examples=True),
}


def detects(model: str) -> bool:
    return model in MODELS and MODELS[model].detects
