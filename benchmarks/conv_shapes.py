"""The deformable convolutions that are timed, and their inputs."""

from dataclasses import dataclass

import numpy as np
from measuring import Array


@dataclass(frozen=True)
class Shape:
    name: str
    data: tuple[int, int, int, int]
    outputs: int
    dilation: int = 1
    deformable_groups: int = 1
    groups: int = 1
    kernel: int = 3
    stride: int = 1
    masked: bool = False

    @property
    def pad(self) -> int:
        return self.dilation * (self.kernel // 2)

    def output_shape(self, channels: int) -> tuple[int, int, int, int]:
        batch, _, height, width = self.data
        return batch, channels, (height - 1) // self.stride + 1, (width - 1) // self.stride + 1

    def im2col_bytes(self) -> int:
        """Of one image, which is what Caffe's Convolution keeps."""
        _, rows, height, width = self.output_shape(self.data[1] * self.kernel**2)
        return 4 * rows * height * width

    def settings(self) -> dict[str, int]:
        return {
            "num_output": self.outputs,
            "kernel_size": self.kernel,
            "stride": self.stride,
            "pad": self.pad,
            "dilation": self.dilation,
            "group": self.groups,
            "deformable_group": self.deformable_groups,
            "bias_term": False,
        }

    def operands(self) -> dict[str, Array]:
        """Seeded inputs and a top gradient. Offsets are drawn from N(0, 2^2)."""
        random = np.random.default_rng(0)

        def normal(shape: tuple[int, ...], deviation: float = 1) -> Array:
            return random.normal(0, deviation, shape).astype(np.float32)

        fields = self.deformable_groups * self.kernel**2
        filters = (self.outputs, self.data[1] // self.groups, self.kernel, self.kernel)
        operands = {
            "data": normal(self.data),
            "offset": normal(self.output_shape(2 * fields), 2),
            "weight": normal(filters, 0.05),
            "top_diff": normal(self.output_shape(self.outputs)),
        }
        if self.masked:
            operands["mask"] = random.random(self.output_shape(fields), np.float32)
        return operands


HEADLINE = [
    Shape("res5-det", (1, 512, 38, 63), 512, dilation=2, deformable_groups=4),
    Shape("res5-seg", (1, 512, 23, 30), 512, dilation=2),
    Shape("res3", (1, 128, 100, 168), 128),
    Shape("wide", (1, 64, 128, 128), 64),
    Shape("small", (64, 32, 14, 14), 64, deformable_groups=4),
]

OTHERS = [
    Shape("depthwise", (1, 256, 56, 56), 256, groups=256),
    Shape("32-groups", (1, 256, 56, 56), 256, groups=32),
    Shape("3-channels", (1, 3, 224, 224), 64),
    Shape("37-channels", (2, 37, 45, 61), 53),
    Shape("1x1", (1, 256, 56, 56), 256, kernel=1),
    Shape("5x5", (1, 64, 64, 64), 64, kernel=5),
    Shape("stride-2", (1, 128, 100, 168), 128, stride=2),
    Shape("masked", (1, 256, 50, 84), 256, masked=True),
    Shape("256x512", (1, 64, 256, 512), 64),
    Shape("field-per-channel", (1, 32, 56, 56), 32, deformable_groups=32),
    Shape("7x7-map", (1, 512, 7, 7), 512),
]
