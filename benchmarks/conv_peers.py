"""The same deformable convolution in other libraries, each set up for its best speed."""

from collections.abc import Callable
from typing import Any

import onnx
import runtimes
import torch
import torchvision
from conv_shapes import Shape
from measuring import Array


def _feeds(operands: dict[str, Array]) -> dict[str, Array]:
    return {name: operands[name] for name in ("data", "offset", "mask") if name in operands}


def _onnx_model(shape: Shape, operands: dict[str, Array]) -> bytes:
    """The weights are constants, which a runtime may pack once."""
    node = onnx.helper.make_node(
        "DeformConv",
        ["data", "weight", "offset", *(["", "mask"] if shape.masked else [])],
        ["top"],
        kernel_shape=[shape.kernel] * 2,
        strides=[shape.stride] * 2,
        pads=[shape.pad] * 4,
        dilations=[shape.dilation] * 2,
        group=shape.groups,
        offset_group=shape.deformable_groups,
    )
    shapes = {name: array.shape for name, array in _feeds(operands).items()}
    *inputs, top = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, size)
        for name, size in (shapes | {"top": operands["top_diff"].shape}).items()
    )
    weight = onnx.numpy_helper.from_array(operands["weight"], "weight")
    graph = onnx.helper.make_graph([node], shape.name, inputs, [top], [weight])
    opsets = [onnx.helper.make_opsetid("", 19)]
    return bytes(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
    )


def onnx_runtime(shape: Shape, operands: dict[str, Array]) -> Callable[[], Array]:
    return runtimes.onnx_runtime_model(_onnx_model(shape, operands), _feeds(operands))


def open_vino(shape: Shape, operands: dict[str, Array]) -> Callable[[], Array]:
    def operator(inputs: dict[str, Any]) -> Any:
        return runtimes.ops.deformable_convolution(
            inputs["data"],
            inputs["offset"],
            runtimes.ops.constant(operands["weight"]),
            strides=[shape.stride] * 2,
            pads_begin=[shape.pad] * 2,
            pads_end=[shape.pad] * 2,
            dilations=[shape.dilation] * 2,
            mask=inputs.get("mask"),
            group=shape.groups,
            deformable_group=shape.deformable_groups,
            bilinear_interpolation_pad=True,
        )

    return runtimes.open_vino(operator, _feeds(operands))


def vision(shape: Shape, operands: dict[str, Array]) -> runtimes.Torch:
    window = (None, shape.stride, shape.pad, shape.dilation)
    return runtimes.Torch(
        lambda x: torchvision.ops.deform_conv2d(
            x["data"], x["offset"], x["weight"], *window, x.get("mask")
        ),
        operands,
    )


def dense(shape: Shape, operands: dict[str, Array]) -> runtimes.Torch:
    """An ordinary convolution of the same shape, which runs near the hardware's limit."""
    window = (None, shape.stride, shape.pad, shape.dilation, shape.groups)
    used = {name: operands[name] for name in ("data", "weight", "top_diff")}
    return runtimes.Torch(
        lambda x: torch.conv2d(x["data"], x["weight"], *window), used, channels_last=True
    )
