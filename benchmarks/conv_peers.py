"""The same deformable convolution in other libraries, each set up for its best speed."""

import sys
from collections.abc import Callable

import onnx
import onnxruntime
import torch
import torchvision
from conv_shapes import Array, Shape

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
import openvino  # noqa: E402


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


def onnx_runtime(shape: Shape, operands: dict[str, Array], threads: int) -> Callable[[], Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(_onnx_model(shape, operands), options)
    feeds = _feeds(operands)
    return lambda: session.run(None, feeds)[0]


def open_vino(shape: Shape, operands: dict[str, Array], threads: int) -> Callable[[], Array]:
    ops = openvino.opset13
    feeds = _feeds(operands)
    inputs = {name: ops.parameter(array.shape, array.dtype, name) for name, array in feeds.items()}
    top = ops.deformable_convolution(
        inputs["data"],
        inputs["offset"],
        ops.constant(operands["weight"]),
        strides=[shape.stride] * 2,
        pads_begin=[shape.pad] * 2,
        pads_end=[shape.pad] * 2,
        dilations=[shape.dilation] * 2,
        mask=inputs.get("mask"),
        group=shape.groups,
        deformable_group=shape.deformable_groups,
        bilinear_interpolation_pad=True,
    )
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    model = openvino.Model([top], list(inputs.values()))
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(list(feeds.values()), share_inputs=True, share_outputs=True)[0]


class Torch:
    """torchvision's operator, or with `dense` an ordinary channels-last convolution."""

    def __init__(self, shape: Shape, operands: dict[str, Array], dense: bool = False) -> None:
        self.shape, self.dense = shape, dense
        layout = torch.channels_last if dense else torch.contiguous_format
        tensors = {k: torch.tensor(v).contiguous(memory_format=layout) for k, v in operands.items()}
        self.top_diff = tensors.pop("top_diff")
        names = ("data", "weight") if dense else tuple(tensors)
        self.inputs = {name: tensors[name].requires_grad_() for name in names}

    def _top(self) -> torch.Tensor:
        shape, x = self.shape, self.inputs
        window = (None, shape.stride, shape.pad, shape.dilation)
        if self.dense:
            return torch.conv2d(x["data"], x["weight"], *window, shape.groups)
        return torchvision.ops.deform_conv2d(
            x["data"], x["offset"], x["weight"], *window, x.get("mask")
        )

    def forward(self) -> Array:
        with torch.no_grad():
            top: Array = self._top().numpy()
        return top

    def forward_backward(self) -> dict[str, Array]:
        gradients = torch.autograd.grad(self._top(), list(self.inputs.values()), self.top_diff)
        return {name: value.numpy() for name, value in zip(self.inputs, gradients, strict=True)}
