"""Settings of a deformable convolution, and random operands for them."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from probe import run_layer

BORDERS = ("ZERO_PAD", "ORIGINAL_2017")


@dataclass(frozen=True)
class Conv:
    num_output: int = 6
    kernel_size: tuple = (3, 3)
    stride: tuple = (1, 1)
    pad: tuple = (1, 1)
    dilation: tuple = (1, 1)
    group: int = 1
    deformable_group: int = 1
    bias_term: bool = True
    border: str = "ZERO_PAD"

    def fields(self, without=()):
        return " ".join(
            f"{name}: {np.array(value).tolist()}"
            for name, value in vars(self).items()
            if name not in without
        )

    def operands(self, shape, masked=False, seed=0, dtype=np.float64):
        """Offsets are odd multiples of 1/64: exact in float32, and clear of the kinks."""
        random = np.random.default_rng(seed)
        span = np.multiply(self.dilation, np.subtract(self.kernel_size, 1)) + 1
        size = (shape[2:] + np.multiply(2, self.pad) - span) // self.stride + 1
        fields = self.deformable_group * np.prod(self.kernel_size)
        operands = {
            "data": random.normal(size=shape),
            "offset": np.round(random.normal(0, 64, (shape[0], 2 * fields, *size))) / 32 + 1 / 64,
            "weight": random.normal(
                size=(self.num_output, shape[1] // self.group, *self.kernel_size)
            ),
            "top_diff": random.normal(size=(shape[0], self.num_output, *size)),
        }
        if masked:
            operands["mask"] = random.uniform(-1, 2, (shape[0], fields, *size))
        if self.bias_term:
            operands["bias"] = random.normal(size=self.num_output)
        return {name: array.astype(dtype) for name, array in operands.items()}

    def run(self, operands, **options):
        layer = f'type: "DeformableConvolution" deformable_convolution_param {{ {self.fields()} }}'
        return _run(layer, ("data", "offset", "mask"), operands, options)

    def run_stock(self, operands):
        fields = self.fields(without=("deformable_group", "border"))
        return _run(
            f'type: "Convolution" convolution_param {{ {fields} }}', ("data",), operands, {}
        )


def _run(layer, bottom_names, operands, options):
    bottoms = {name: operands[name] for name in bottom_names if name in operands}
    parameters = {name: operands[name] for name in ("weight", "bias") if name in operands}
    return run_layer(layer, bottoms, parameters, operands["top_diff"], **options)


@st.composite
def problems(draw):
    """A Conv and a data shape that suits it."""

    def pair(least, most):
        return draw(st.tuples(st.integers(least, most), st.integers(least, most)))

    group, deformable_group = pair(1, 4)
    conv = Conv(
        num_output=group * draw(st.integers(1, 15)),
        kernel_size=pair(1, 4),
        stride=pair(1, 3),
        pad=pair(0, 3),
        dilation=pair(1, 3),
        group=group,
        deformable_group=deformable_group,
        bias_term=draw(st.booleans()),
        border=draw(st.sampled_from(BORDERS)),
    )
    unit = int(np.lcm(group, deformable_group))
    channels = unit * draw(st.integers(1, 80 // unit))
    smallest = (
        np.multiply(conv.dilation, np.subtract(conv.kernel_size, 1)) + 1 - np.multiply(2, conv.pad)
    )
    height, width = (np.maximum(smallest, 1) + pair(0, 12)).tolist()
    return conv, (draw(st.integers(1, 3)), channels, height, width)
