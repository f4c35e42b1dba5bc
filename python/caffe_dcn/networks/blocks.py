"""The few layers that every network is made of."""

from collections.abc import Sequence
from typing import Any

from caffe_dcn.pycaffe import caffe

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


def offset_layer(outputs: int, lr_mult: float = 1) -> dict[str, Any]:
    """The same for one that predicts offsets, which start at zero."""
    return new_layer(outputs, lr_mult) | {"weight_filler": {"type": "constant", "value": 0}}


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
    param: ParamSpecs = (),
    **settings: Any,
) -> Top:
    """Adds a DeformableConvolution `name`, and the convolution `name`_offset that steers it.

    The offsets start at zero, so the pair first acts as the Convolution with the same settings.
    They are read from the layer's own window, or from one of `offset_dilation` around the same
    centre. Other keywords are fields of DeformableConvolutionParameter.
    """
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
        **offset_layer(2 * deformable_group * kernel_size**2, offset_lr_mult),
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
        **settings,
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
