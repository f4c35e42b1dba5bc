"""What the heads need of a trunk, and the rules that all trunks share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from caffe_dcn.networks.blocks import (
    USUAL_OFFSETS,
    NetSpec,
    Top,
    convolution,
    deformable_convolution,
)
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import caffe


@dataclass(frozen=True, kw_only=True)
class Trunk(ABC):
    """Five stages, of which the stem is the first. Each halves the map, up to the output stride."""

    output_stride: int = 16  # 8, 16, or 32 as in ImageNet classification
    dilation: int | None = None  # of stage 5; by default it makes up for the missing strides
    deformable_layers: int = 0  # how many of the last 3x3 layers
    deformable_group: int = 1
    offset_dilation: int | None = None
    offset_rate: float | None = USUAL_OFFSETS.rate
    border: str = "ZERO_PAD"
    frozen_stem: bool = True  # with stage 2

    @property
    def centred(self) -> bool:
        """Whether feature i looks at pixel i x stride, rather than some way beyond."""
        return True

    @abstractmethod
    def add_to(self, net: NetSpec, data: Top, stages: int = 5) -> dict[int, Top]:
        """Adds the layers, and returns the output of each stage."""

    @abstractmethod
    def _spatial_layers(self) -> list[str]:
        """Those that can be made deformable, in order."""

    def _stride_and_dilation(self, stage: int) -> tuple[int, int]:
        dilation = max(1, 2**stage // self.output_stride)
        stride = 2 if stage > 2 and dilation == 1 else 1
        return stride, self.dilation if stage == 5 and self.dilation else dilation

    def _convolution(self, net: NetSpec, name: str, bottom: Top, **settings: Any) -> Top:
        spatial = self._spatial_layers()
        if not 0 <= self.deformable_layers <= len(spatial):
            raise DcnError(
                f"this trunk can have 0 to {len(spatial)} deformable layers, "
                f"not {self.deformable_layers}"
            )
        if name not in spatial[len(spatial) - self.deformable_layers :]:
            return convolution(net, name, bottom, **settings)
        return deformable_convolution(
            net,
            name,
            bottom,
            deformable_group=self.deformable_group,
            offset_dilation=self.offset_dilation,
            offset_rate=self.offset_rate,
            border=getattr(caffe.params.DeformableConvolution, self.border),
            **settings,
        )
