"""ResNet trunks under the published layer names, with BatchNorm frozen."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from string import ascii_lowercase
from typing import Any, NamedTuple

from caffe_dcn.networks.blocks import (
    FROZEN,
    NetSpec,
    Top,
    add,
    batch_norm,
    convolution,
    layers,
    max_pooling,
    relu,
)
from caffe_dcn.networks.trunks.trunk import Trunk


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
class ResNet(Trunk):
    backbone: str
    form: Form = Form.MSRA
    stem_bias: bool = False

    @property
    def depth(self) -> Depth:
        return DEPTHS[self.backbone]

    @property
    def centred(self) -> bool:
        return self.form is Form.TORCHVISION or self.output_stride == 8  # DeepLab v2 pads pool1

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

    def add_to(self, net: NetSpec, data: Top, stages: int = 5) -> dict[int, Top]:
        top = self._stem(net, data)
        outputs = {1: top}
        for block in self.blocks():
            if block.stage <= stages:
                outputs[block.stage] = top = self._block(net, block, top)
        return outputs

    def _spatial_layers(self) -> list[str]:
        return [
            f"res{name}"
            for block in self.blocks()
            for name, kernel in zip(self.branch(block), self.depth.kernels, strict=True)
            if kernel == 3 and block.stage > 2
        ]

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
            param=[FROZEN] * (1 + self.stem_bias) if self.frozen_stem else [],
        )
        top = relu(net, "conv1_relu", batch_norm(net, "_conv1", top))
        round_down = self.form is Form.TORCHVISION
        return max_pooling(
            net, "pool1", top, stride=2, pad=int(self.centred), round_down=round_down
        )

    def _block(self, net: NetSpec, block: Block, bottom: Top) -> Top:
        stride, dilation = self._stride_and_dilation(block.stage)
        stride = stride if block.position == 0 else 1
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
        param = [FROZEN] if self.frozen_stem and block.stage == 2 else []
        top = self._convolution(net, f"res{name}", bottom, bias_term=False, param=param, **settings)
        return batch_norm(net, name, top)
