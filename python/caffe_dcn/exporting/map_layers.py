"""The layers that work on whole maps, in ONNX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from caffe_dcn.exporting.graph import END, Unsupported, Value
from caffe_dcn.runtime.pycaffe import Message
from caffe_dcn.runtime.wiring import Window, window_of, window_settings
from caffe_dcn.weights.caffemodel import Array, Shape


@dataclass(frozen=True)
class Layer:
    definition: Message
    bottoms: list[Value]
    shapes: list[Shape]  # of the bottoms, at one size of the image
    weights: list[Array]


Converter = Callable[[Layer], Value | list[Value]]


def require(condition: object, what: str) -> None:
    if not condition:
        raise Unsupported(what)


def _window(layer: Layer) -> dict[str, Any]:
    settings: Any = window_settings(layer.definition)
    require(len(layer.shapes[0]) == 4 and settings.axis in (1, -3), "other than two dimensions")
    kernel, stride, pad, dilation = window_of(settings)
    return {
        "kernel_shape": kernel,
        "strides": stride,
        "pads": pad * 2,
        "dilations": dilation,
        "group": settings.group,
    }


def _convolution(layer: Layer) -> list[Value]:
    kind = "Conv" if layer.definition.type == "Convolution" else "ConvTranspose"
    return [it.op(kind, *layer.weights, **_window(layer)) for it in layer.bottoms]


def _deformable_convolution(layer: Layer) -> Value:
    p = layer.definition.deformable_convolution_param
    (data, offset, *masks), (weight, *bias) = layer.bottoms, layer.weights
    if p.border == p.ORIGINAL_2017:
        offset, counts = _as_zero_padding(data, offset, window_of(p), p.deformable_group)
        masks = [reduce(Value.__mul__, masks, counts)]
    optional = [bias[0] if bias else None, *masks]
    return data.op(
        "DeformConv", weight, offset, *optional, offset_group=p.deformable_group, **_window(layer)
    )


def _as_zero_padding(data: Value, offset: Value, w: Window, groups: int) -> tuple[Value, Value]:
    """The 2017 rule, as other offsets and a mask: samples past the last pixel move back onto it."""
    taps = np.tile(np.indices(w.kernel).reshape(2, -1), groups)
    moved, counts = [], []
    for axis in range(2):
        size, own = data.size(2 + axis), offset.op("Slice", [axis], [END], [1], [2])
        outputs = offset.size(2 + axis).count_up().reshape(*((-1, 1), (1, -1))[axis])
        first = (taps[axis] * w.dilation[axis] - w.pad[axis]).astype(float)[:, None, None]
        place = outputs * float(w.stride[axis]) + first
        position = own + place
        counts.append((position >= 0.0) & (position < size))
        moved.append(own.op("Min", size - 1.0 - place))
    paired = offset.graph.stack(moved, axis=2).op("Reshape", offset.op("Shape"))
    return paired, (counts[0] & counts[1]).to_float()


def _pooling(layer: Layer) -> Value:
    p, (data,) = layer.definition.pooling_param, layer.bottoms
    require(
        p.pool != p.STOCHASTIC and len(layer.definition.top) == 1, "stochastic pooling or a mask"
    )
    kind = "MaxPool" if p.pool == p.MAX else "AveragePool"
    if p.global_pooling:
        return data.op(f"Global{kind}")
    kernel, stride, pad, _ = map(np.array, window_of(p))
    # Rounding up is rounding down with more padding at the end. Runtimes' ceil_mode is not Caffe's.
    ends = pad if p.round_mode == p.FLOOR else np.minimum(pad + stride, kernel) - 1
    if p.pool == p.AVE and pad.any():  # whose own padding counts, unlike that for rounding
        data, pad, ends = data.op("Pad", [0, 0, *pad] * 2), 0 * pad, ends - pad
    window = {"kernel_shape": kernel, "strides": stride, "pads": np.append(pad, ends)}
    return data.op(kind, **{name: it.tolist() for name, it in window.items()})


def affine_of(definition: Message, weights: list[Array]) -> tuple[Array, Array] | None:
    """The gain and shift by channel, if the layer comes to just that."""
    if definition.type == "BatchNorm":
        p, (mean, variance, (weight,)) = definition.batch_norm_param, weights
        share = 1 / weight if weight else 0
        gain = (variance * share + p.eps) ** -0.5
        fixed = p.use_global_stats or not p.HasField("use_global_stats")
        return (gain, -mean * share * gain) if fixed else None
    by_channel = definition.scale_param.axis == 1 and len(definition.bottom) == 1
    if definition.type == "Scale" and by_channel and weights[0].ndim == 1:
        return weights[0], weights[1] if len(weights) > 1 else np.zeros_like(weights[0])
    return None


def _affine(layer: Layer) -> Value:
    if not (found := affine_of(layer.definition, layer.weights)):
        raise Unsupported("a form that is not fixed by channel")
    gain, shift = (it.reshape(-1, *[1] * (len(layer.shapes[0]) - 2)) for it in found)
    return layer.bottoms[0] * gain + shift


def _relu(layer: Layer) -> Value:
    slope = layer.definition.relu_param.negative_slope
    return layer.bottoms[0].op("LeakyRelu", alpha=slope) if slope else layer.bottoms[0].op("Relu")


def _eltwise(layer: Layer) -> Value:
    p = layer.definition.eltwise_param
    terms = [it * factor for it, factor in zip(layer.bottoms, p.coeff, strict=False)]
    kind = {p.SUM: "Add", p.PROD: "Mul", p.MAX: "Max"}[p.operation]
    return reduce(lambda left, right: left.op(kind, right), terms or layer.bottoms)


def _power(layer: Layer) -> Value:
    p = layer.definition.power_param
    base: Value = layer.bottoms[0] * p.scale + p.shift
    return base if p.power == 1 else base.op("Pow", p.power)


def _lrn(layer: Layer) -> Value:
    p, (data,) = layer.definition.lrn_param, layer.bottoms
    if p.norm_region == p.ACROSS_CHANNELS:
        return data.op("LRN", size=p.local_size, alpha=p.alpha, beta=p.beta, bias=p.k)
    window = {"kernel_shape": [p.local_size] * 2, "pads": [p.local_size // 2] * 4}
    mean = (data * data).op("AveragePool", count_include_pad=1, **window)
    return data * (mean * float(p.alpha) + 1.0).op("Pow", -p.beta)


def _inner_product(layer: Layer) -> Value:
    p = layer.definition.inner_product_param
    require(p.axis == 1, "an axis other than 1")
    return layer.bottoms[0].op("Flatten").op("Gemm", *layer.weights, transB=int(not p.transpose))


def _interp(layer: Layer) -> Value:
    p, (data,) = layer.definition.interp_param, layer.bottoms
    if p.pad_beg or p.pad_end:
        data = data.op("Slice", [-p.pad_beg] * 2, [p.pad_end or END] * 2, [2, 3])
    size = (data.op("Shape", start=2) - 1) / p.shrink_factor * p.zoom_factor + 1
    if (
        p.HasField("height")
        and p.HasField("width")
        and p.HasField("zoom_factor") == p.HasField("shrink_factor")
    ):
        size = data.graph.constant([p.height, p.width])
    shape = data.op("Shape", end=2).op("Concat", size, axis=0)
    return data.op(
        "Resize", None, None, shape, mode="linear", coordinate_transformation_mode="align_corners"
    )


def _crop(layer: Layer) -> Value:
    p, (data, like) = layer.definition.crop_param, layer.bottoms
    axes = np.arange(len(layer.shapes[0]))[p.axis :]
    starts = np.broadcast_to([*p.offset] or 0, axes.shape)
    return data.op("Slice", starts, like.op("Shape").pick(axes) + starts, axes)


def _slice(layer: Layer) -> list[Value]:
    p, (data,), count = layer.definition.slice_param, layer.bottoms, len(layer.definition.top)
    axis = p.slice_dim if p.HasField("slice_dim") else p.axis
    if not p.slice_point:
        return data.graph.several("Split", [data], count, axis=axis, num_outputs=count)
    edges = zip([0, *p.slice_point], [*p.slice_point, END], strict=True)
    return [data.op("Slice", [begin], [end], [axis]) for begin, end in edges]


def _concat(layer: Layer) -> Value:
    p = layer.definition.concat_param
    axis = p.concat_dim if p.HasField("concat_dim") else p.axis
    return layer.bottoms[0].op("Concat", *layer.bottoms[1:], axis=axis)


def _reshape(layer: Layer) -> Value:
    p = layer.definition.reshape_param
    require(p.axis == 0 and p.num_axes == -1, "only some of the axes")
    return layer.bottoms[0].reshape(*p.shape.dim)


def _flatten(layer: Layer) -> Value:
    p = layer.definition.flatten_param
    require(p.axis == 1 and p.end_axis == -1, "only some of the axes")
    return layer.bottoms[0].op("Flatten")


CONVERTERS: dict[str, Converter] = {
    "BatchNorm": _affine,
    "Concat": _concat,
    "Convolution": _convolution,
    "Crop": _crop,
    "Deconvolution": _convolution,
    "DeformableConvolution": _deformable_convolution,
    "Dropout": lambda layer: layer.bottoms,
    "Eltwise": _eltwise,
    "Flatten": _flatten,
    "InnerProduct": _inner_product,
    "Interp": _interp,
    "LRN": _lrn,
    "Pooling": _pooling,
    "Power": _power,
    "ReLU": _relu,
    "Reshape": _reshape,
    "Scale": _affine,
    "Sigmoid": lambda layer: layer.bottoms[0].op("Sigmoid"),
    "Slice": _slice,
    "Softmax": lambda it: it.bottoms[0].op("Softmax", axis=it.definition.softmax_param.axis),
    "Split": lambda layer: layer.bottoms * len(layer.definition.top),
    "TanH": lambda layer: layer.bottoms[0].op("Tanh"),
}
