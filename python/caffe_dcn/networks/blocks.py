"""The few layers that every network is made of."""

from collections.abc import Sequence
from typing import Any

from caffe_dcn.pycaffe import caffe

NetSpec = Any
Top = Any
ParamSpecs = Sequence[dict[str, float]]

FROZEN: dict[str, float] = {"lr_mult": 0, "decay_mult": 0}
layers = caffe.layers


def weight_and_bias(lr_mult: float = 1) -> ParamSpecs:
    """Caffe's custom: the bias learns twice as fast, and does not decay."""
    return [{"lr_mult": lr_mult}, {"lr_mult": 2 * lr_mult, "decay_mult": 0}]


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
        num_output=2 * deformable_group * kernel_size**2,
        kernel_size=kernel_size,
        stride=stride,
        pad=pad + growth // 2,
        dilation=offset_dilation,
        weight_filler={"type": "constant", "value": 0},
        param=weight_and_bias(offset_lr_mult),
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


def frozen_batch_norm(net: NetSpec, suffix: str, bottom: Top) -> Top:
    """Adds bn`suffix` and scale`suffix`, in place."""
    # Without all three multipliers at zero, Caffe would run backward through a frozen stem.
    norm = layers.BatchNorm(bottom, use_global_stats=True, in_place=True, param=[FROZEN] * 3)
    net[f"bn{suffix}"] = norm
    scale = layers.Scale(norm, bias_term=True, in_place=True, param=[FROZEN] * 2)
    return add(net, f"scale{suffix}", scale)


def relu(net: NetSpec, name: str, bottom: Top) -> Top:
    return add(net, name, layers.ReLU(bottom, in_place=True))
