"""The two heads that score regions and refine their boxes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from caffe_dcn.networks.blocks import (
    PUBLISHED_OFFSETS,
    NetSpec,
    OffsetLearning,
    Top,
    add,
    convolution,
    layers,
    new_layer,
    relu,
)
from caffe_dcn.networks.heads.rpn import STRIDE
from caffe_dcn.runtime.pycaffe import caffe

_BINS = 7
POOLING_OFFSETS = OffsetLearning(rate=0.03, bias_rate=None)


def deformable_pooling(
    data: Top, rois: Top, offset: Top | None, outputs: int, group_size: int, **more: float
) -> Top:
    """The paper's settings. Without an offset, it gives what offsets are predicted from."""
    settings: dict[str, Any] = {"no_trans": True} if offset is None else {"trans_std": 0.1}
    settings |= {
        "spatial_scale": 1 / STRIDE,
        "output_dim": outputs,
        "group_size": group_size,
        "pooled_size": _BINS,
        "part_size": _BINS,
        "sample_per_part": 4,
        **more,
    }
    bottoms = (data, rois) if offset is None else (data, rois, offset)
    return layers.DeformablePSROIPooling(*bottoms, deformable_psroi_pooling_param=settings)


@dataclass(frozen=True)
class RegionHead(ABC):
    classes: int
    deformable: bool
    lr_mult: float = 1
    offsets: OffsetLearning = POOLING_OFFSETS

    shares_regression: ClassVar[bool]

    @abstractmethod
    def add_maps(self, net: NetSpec, features: Top) -> None:
        """The part that runs once for the image."""

    @abstractmethod
    def add_regions(self, net: NetSpec, rois: Top) -> None:
        """The part that runs for each region, ending in cls_score and bbox_pred."""

    def _reduce(self, net: NetSpec, features: Top, width: int) -> Top:
        top = convolution(
            net, "conv_new_1", features, kernel_size=1, **new_layer(width, self.lr_mult)
        )
        return relu(net, "conv_new_1_relu", top)


@dataclass(frozen=True)
class FasterRcnnHead(RegionHead):
    shares_regression = False
    _WIDTH = 256

    def add_maps(self, net: NetSpec, features: Top) -> None:
        self._reduce(net, features, self._WIDTH)

    def add_regions(self, net: NetSpec, rois: Top) -> None:
        def dense(name: str, bottom: Top, outputs: int) -> Top:
            return add(net, name, layers.InnerProduct(bottom, **new_layer(outputs, self.lr_mult)))

        top = self._pool(net, net.conv_new_1_relu, rois)
        for name in ("fc_new_1", "fc_new_2"):
            top = relu(net, f"{name}_relu", dense(name, top, 1024))
        dense("cls_score", top, self.classes)
        dense("bbox_pred", top, 4 * self.classes)

    def _pool(self, net: NetSpec, maps: Top, rois: Top) -> Top:
        if not self.deformable:
            grid = {"pooled_h": _BINS, "pooled_w": _BINS, "spatial_scale": 1 / STRIDE}
            return add(net, "roi_pool", layers.ROIPooling(maps, rois, roi_pooling_param=grid))
        net.offset_t = deformable_pooling(maps, rois, None, self._WIDTH, 1)
        lr_mult = 0.01 if self.offsets == PUBLISHED_OFFSETS else 1
        net.offset = layers.InnerProduct(
            net.offset_t, **self.offsets.predictor(2 * _BINS**2, lr_mult)
        )
        net.offset_reshape = layers.Reshape(net.offset, shape={"dim": [0, 2, _BINS, _BINS]})
        pooled = deformable_pooling(
            maps, rois, net.offset_reshape, self._WIDTH, 1, **self.offsets.sampler()
        )
        return add(net, "deformable_roi_pool", pooled)


@dataclass(frozen=True)
class RfcnHead(RegionHead):
    score_map_lr_mult: float = 1

    shares_regression = True

    def _branches(self) -> dict[str, tuple[int, int]]:
        """The outputs of each, and its planes of offsets: a pair for each class, or one pair."""
        return {"cls": (self.classes, 2 * self.classes), "bbox": (8, 2)}

    def add_maps(self, net: NetSpec, features: Top) -> None:
        top = self._reduce(net, features, 1024)
        for branch, (outputs, planes) in self._branches().items():
            maps = new_layer(outputs * _BINS**2, self.score_map_lr_mult)
            convolution(net, f"rfcn_{branch}", top, kernel_size=1, **maps)
            if self.deformable:
                offsets = self.offsets.predictor(planes * _BINS**2)
                convolution(net, f"rfcn_{branch}_offset_t", top, kernel_size=1, **offsets)

    def add_regions(self, net: NetSpec, rois: Top) -> None:
        names = {"cls": ("cls", "cls_score"), "bbox": ("loc", "bbox_pred")}
        for branch, (outputs, planes) in self._branches().items():
            maps, (short, result) = net[f"rfcn_{branch}"], names[branch]
            if self.deformable:
                offset = deformable_pooling(
                    net[f"rfcn_{branch}_offset_t"], rois, None, planes, _BINS
                )
                net[f"rfcn_{branch}_offset"] = offset
                pooled = deformable_pooling(
                    maps, rois, offset, outputs, _BINS, **self.offsets.sampler()
                )
            else:
                grid = {"spatial_scale": 1 / STRIDE, "output_dim": outputs, "group_size": _BINS}
                pooled = layers.PSROIPooling(maps, rois, psroi_pooling_param=grid)
            net[f"psroipooled_{short}_rois"] = pooled
            vote = layers.Pooling(pooled, pool=caffe.params.Pooling.AVE, global_pooling=True)
            net[result] = layers.Flatten(add(net, f"ave_{result}_rois", vote))
