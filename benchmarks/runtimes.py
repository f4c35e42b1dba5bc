"""What the benchmarks need of ONNX Runtime, OpenVINO and PyTorch, whatever the operator."""

import sys
from collections.abc import Callable
from typing import Any

import onnxruntime
import torch
from measuring import THREADS, Array

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
import openvino  # noqa: E402

ops = openvino.opset13


def open_vino(
    operator: Callable[[dict[str, Any]], Any], feeds: dict[str, Array]
) -> Callable[[], Array]:
    """Compiles `operator`, which takes the inputs by name."""
    inputs = {name: ops.parameter(array.shape, array.dtype) for name, array in feeds.items()}
    return open_vino_model(openvino.Model([operator(inputs)], list(inputs.values())), feeds)


def open_vino_model(model: Any, feeds: dict[str, Array]) -> Callable[[], Array]:
    """Takes OpenVINO's own model or a serialised ONNX one. Calls copy nothing in or out."""
    if isinstance(model, bytes):
        model = openvino.Core().read_model(model)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(list(feeds.values()), share_inputs=True, share_outputs=True)[0]


def onnx_runtime_model(model: bytes, feeds: dict[str, Array]) -> Callable[[], Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    return lambda: session.run(None, feeds)[0]


class Torch:
    """Runs `operator`, which takes the inputs by name, and differentiates it by each of them."""

    def __init__(
        self,
        operator: Callable[[dict[str, Any]], Any],
        operands: dict[str, Array],
        channels_last: bool = False,
    ) -> None:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        tensors = {k: torch.tensor(v).contiguous(memory_format=layout) for k, v in operands.items()}
        self._top_diff = tensors.pop("top_diff")
        self._inputs = {name: tensor.requires_grad_() for name, tensor in tensors.items()}
        self._operator = operator

    def forward(self) -> Array:
        with torch.no_grad():
            top: Array = self._operator(self._inputs).numpy()
        return top

    def forward_backward(self) -> dict[str, Array]:
        top = self._operator(self._inputs)
        gradients = torch.autograd.grad(top, list(self._inputs.values()), self._top_diff)
        return {name: value.numpy() for name, value in zip(self._inputs, gradients, strict=True)}
