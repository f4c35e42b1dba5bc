"""The few layers that every network is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from caffe_dcn.runtime.pycaffe import caffe

NetSpec = Any
Top = Any
ParamSpecs = Sequence[dict[str, float]]

INPUT, PROBABILITIES = "data", "prob"
FROZEN: dict[str, float] = {"lr_mult": 0, "decay_mult": 0}
layers = caffe.layers


def weight_and_bias(lr_mult: float = 1) -> ParamSpecs:
    """Caffe's custom: the bias learns twice as fast, and does not decay."""
    return [{"lr_mult": lr_mult}, {"lr_mult": 2 * lr_mult, "decay_mult": 0}]


def new_layer(outputs: int, lr_mult: float = 1) -> dict[str, Any]:
    """The settings of a Convolution or InnerProduct that has no pretrained weights."""
    filler = {"type": "gaussian", "std": 0.01}
    return {"num_output": outputs, "weight_filler": filler, "param": weight_and_bias(lr_mult)}


@dataclass(frozen=True)
class OffsetLearning:
    """The layers' `offset_rate` and `pull`. Without a rate, offsets learn as in the papers."""

    rate: float | None = 0.01
    bias_rate: float | None = 0.04  # or the same
    pull: float = 1

    def predictor(self, outputs: int, lr_mult: float = 1) -> dict[str, Any]:
        """As new_layer, for a layer that predicts offsets. They start at zero."""
        settings = new_layer(outputs, lr_mult) | {"weight_filler": {"type": "constant", "value": 0}}
        if self.rate is None:
            return settings
        mults = 1, (self.bias_rate or self.rate) / self.rate
        specs = [{"lr_mult": lr_mult * it, "decay_mult": 0} for it in mults]
        return settings | {"param": specs, "offset_rate": self.rate}

    def faster(self, factor: float) -> Self:
        return replace(self, rate=self.rate and self.rate * factor)

    def sampler(self) -> dict[str, float]:
        """The settings of the layer that they steer."""
        return {} if self.rate is None else {"pull": self.pull}


USUAL_OFFSETS, PUBLISHED_OFFSETS = OffsetLearning(), OffsetLearning(rate=None)


def add(net: NetSpec, name: str, top: Top) -> Top:
    net[name] = top
    return top


def _with_params(specs: ParamSpecs) -> dict[str, Any]:
    return {"param": list(specs)} if specs else {}


def convolution(
    net: NetSpec, name: str, bottom: Top, *, param: ParamSpecs = (), **settings: Any
) -> Top:
    return add(net, name, layers.Convolution(bottom, **_with_params(param), **settings))


def deformable_convolution(
    net: NetSpec,
    name: str,
    bottom: Top,
    *,
    num_output: int,
    kernel_size: int = 3,
    stride: int = 1,
    pad: int = 0,
    dilation: int = 1,
    group: int = 1,
    deformable_group: int = 1,
    offset_dilation: int | None = None,
    offset_lr_mult: float = 1,
    offset_rate: float | None = USUAL_OFFSETS.rate,
    param: ParamSpecs = (),
    **settings: Any,
) -> Top:
    """Adds a DeformableConvolution `name`, and the convolution `name`_offset that steers it.

    The offsets start at zero, so the pair first acts as the Convolution with the same settings.
    They are read from the layer's own window, or from one of `offset_dilation` around the same
    centre. With `offset_rate` None they learn by the solver's plain gradient steps. Other keywords
    are fields of DeformableConvolutionParameter.
    """
    learning = OffsetLearning(offset_rate)
    offset_dilation = offset_dilation or dilation
    growth = (offset_dilation - dilation) * (kernel_size - 1)
    if growth % 2 or pad + growth // 2 < 0:
        raise ValueError(
            f"{name}: no padding aligns offset_dilation {offset_dilation} with the layer"
        )
    offset = convolution(
        net,
        f"{name}_offset",
        bottom,
        kernel_size=kernel_size,
        stride=stride,
        pad=pad + growth // 2,
        dilation=offset_dilation,
        **learning.predictor(2 * deformable_group * kernel_size**2, offset_lr_mult),
    )
    layer = layers.DeformableConvolution(
        bottom,
        offset,
        num_output=num_output,
        kernel_size=kernel_size,
        stride=stride,
        pad=pad,
        dilation=dilation,
        group=group,
        deformable_group=deformable_group,
        **_with_params(param),
        **{"border": caffe.params.DeformableConvolution.ZERO_PAD} | learning.sampler() | settings,
    )
    return add(net, name, layer)


def batch_norm(net: NetSpec, suffix: str, bottom: Top, frozen: bool = True, **settings: Any) -> Top:
    """Adds bn`suffix` and scale`suffix`, in place. Keywords are fields of ScaleParameter."""
    # Without all three multipliers at zero, Caffe would run backward through a frozen stem.
    statistics = {"use_global_stats": True} if frozen else {}
    norm = layers.BatchNorm(bottom, in_place=True, param=[FROZEN] * 3, **statistics)
    net[f"bn{suffix}"] = norm
    spec = FROZEN if frozen else {"decay_mult": 0}
    scale = layers.Scale(norm, bias_term=True, in_place=True, param=[spec] * 2, **settings)
    return add(net, f"scale{suffix}", scale)


def max_pooling(
    net: NetSpec,
    name: str,
    bottom: Top,
    *,
    stride: int,
    kernel_size: int = 3,
    pad: int = 0,
    round_down: bool = False,
) -> Top:
    pooling = caffe.params.Pooling
    edges = ({"pad": pad} if pad else {}) | ({"round_mode": pooling.FLOOR} if round_down else {})
    top = layers.Pooling(bottom, pool=pooling.MAX, kernel_size=kernel_size, stride=stride, **edges)
    return add(net, name, top)


def relu(net: NetSpec, name: str, bottom: Top) -> Top:
    return add(net, name, layers.ReLU(bottom, in_place=True))
