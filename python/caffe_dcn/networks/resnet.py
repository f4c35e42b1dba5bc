"""ResNet trunks under the published layer names, with BatchNorm, stem and first stage frozen."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from string import ascii_lowercase
from typing import Any, NamedTuple

from caffe_dcn.errors import DcnError
from caffe_dcn.networks.blocks import (
    FROZEN,
    NetSpec,
    Top,
    add,
    convolution,
    deformable_convolution,
    frozen_batch_norm,
    layers,
    relu,
)
from caffe_dcn.pycaffe import caffe


class Form(Enum):
    """The two families of pretrained ResNets, whose weights fit each other's shapes only."""

    MSRA = "msra"  # strides on a block's first layer; pool1 unpadded, rounding up
    TORCHVISION = "torchvision"  # strides on the first 3x3 layer; pool1 padded, rounding down


class Depth(NamedTuple):
    blocks: tuple[int, int, int, int]
    kernels: tuple[int, ...]  # of the layers in a block
    expansion: int


DEPTHS = {
    "resnet18": Depth((2, 2, 2, 2), (3, 3), 1),
    "resnet50": Depth((3, 4, 6, 3), (1, 3, 1), 4),
    "resnet101": Depth((3, 4, 23, 3), (1, 3, 1), 4),
}


class Block(NamedTuple):
    stage: int  # 2 to 5
    position: int  # in its stage
    name: str  # such as 4b22


@dataclass(frozen=True)
class ResNet:
    backbone: str
    form: Form = Form.MSRA
    stem_bias: bool = False
    output_stride: int = 16  # or 32, as in ImageNet classification
    dilation: int = 2  # of stage 5, at output stride 16
    deformable_layers: int = 0  # how many of the last 3x3 layers
    deformable_group: int = 1
    offset_dilation: int | None = None
    border: str = "ZERO_PAD"

    @property
    def depth(self) -> Depth:
        return DEPTHS[self.backbone]

    def blocks(self) -> Iterator[Block]:
        for stage, count in enumerate(self.depth.blocks, 2):
            numbered = self.backbone == "resnet101" and stage in (3, 4)
            for index in range(count):
                letter = f"b{index}" if numbered and index else ascii_lowercase[index]
                yield Block(stage, index, f"{stage}{letter}")

    def branch(self, block: Block) -> list[str]:
        """The layers of a block's main path, without their res, bn or scale prefix."""
        return [f"{block.name}_branch2{letter}" for letter in "abc"[: len(self.depth.kernels)]]

    def shortcut(self, block: Block) -> str | None:
        """The same for its projection shortcut, if it has one."""
        changes_shape = block.position == 0 and (block.stage > 2 or self.depth.expansion > 1)
        return f"{block.name}_branch1" if changes_shape else None

    def add_to(self, net: NetSpec, data: Top) -> Top:
        top = self._stem(net, data)
        for block in self.blocks():
            top = self._block(net, block, top)
        return top

    def _deformable(self) -> list[str]:
        spatial = [
            name
            for block in self.blocks()
            for name, kernel in zip(self.branch(block), self.depth.kernels, strict=True)
            if kernel == 3 and block.stage > 2
        ]
        if not 0 <= self.deformable_layers <= len(spatial):
            raise DcnError(
                f"{self.backbone} can have 0 to {len(spatial)} deformable layers, "
                f"not {self.deformable_layers}"
            )
        return spatial[len(spatial) - self.deformable_layers :]

    def _stem(self, net: NetSpec, data: Top) -> Top:
        top = convolution(
            net,
            "conv1",
            data,
            num_output=64,
            kernel_size=7,
            stride=2,
            pad=3,
            bias_term=self.stem_bias,
            param=[FROZEN] * (1 + self.stem_bias),
        )
        top = relu(net, "conv1_relu", frozen_batch_norm(net, "_conv1", top))
        pooling = caffe.params.Pooling
        edges = {"pad": 1, "round_mode": pooling.FLOOR} if self.form is Form.TORCHVISION else {}
        return add(
            net, "pool1", layers.Pooling(top, pool=pooling.MAX, kernel_size=3, stride=2, **edges)
        )

    def _block(self, net: NetSpec, block: Block, bottom: Top) -> Top:
        dilated = block.stage == 5 and self.output_stride == 16
        stride = 2 if block.position == 0 and block.stage > 2 and not dilated else 1
        dilation = self.dilation if dilated else 1
        width = 16 << block.stage
        outputs = width * self.depth.expansion
        kernels = self.depth.kernels
        strided = kernels.index(3) if self.form is Form.TORCHVISION else 0

        skip = top = bottom
        if shortcut := self.shortcut(block):
            skip = self._layer(
                net, block, shortcut, bottom, num_output=outputs, kernel_size=1, stride=stride
            )
        for i, name in enumerate(self.branch(block)):
            last = i == len(kernels) - 1
            top = self._layer(
                net,
                block,
                name,
                top,
                num_output=outputs if last else width,
                kernel_size=kernels[i],
                stride=stride if i == strided else 1,
                **({"pad": dilation, "dilation": dilation} if kernels[i] == 3 else {}),
            )
            if not last:
                top = relu(net, f"res{name}_relu", top)
        total = add(net, f"res{block.name}", layers.Eltwise(skip, top))
        return relu(net, f"res{block.name}_relu", total)

    def _layer(self, net: NetSpec, block: Block, name: str, bottom: Top, **settings: Any) -> Top:
        settings |= {"bias_term": False, "param": [FROZEN] if block.stage == 2 else []}
        if name in self._deformable():
            top = deformable_convolution(
                net,
                f"res{name}",
                bottom,
                deformable_group=self.deformable_group,
                offset_dilation=self.offset_dilation,
                border=getattr(caffe.params.DeformableConvolution, self.border),
                **settings,
            )
        else:
            top = convolution(net, f"res{name}", bottom, **settings)
        return frozen_batch_norm(net, name, top)
