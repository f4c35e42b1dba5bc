"""Runs a Graph in PyTorch and torchvision, channels last."""

from typing import Any

import torch
from network_graph import Graph, Op
from torch.nn import functional
from torchvision import ops

_AVERAGE, _FLOOR = 1, 1  # of PoolingParameter


def _tensor(array: Any) -> Any:
    tensor = torch.from_numpy(array)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


class TorchTwin:
    def __init__(self, graph: Graph) -> None:
        """Takes the graph's weights from it, so that they are in memory once."""
        self._ops = graph.ops
        self._feeds = {name: _tensor(array) for name, array in graph.feeds.items()}
        self._weights = []
        for op in self._ops:
            self._weights.append([_tensor(it).requires_grad_(op.learns) for it in op.weights])
            op.weights = []
        self._last_use = {name: op for op in self._ops for name in op.inputs}
        learning = [it for weights in self._weights for it in weights if it.requires_grad]
        self._optimizer = torch.optim.SGD(learning, 1e-9, 0.9, weight_decay=5e-4, fused=True)

    def run(self, keep: tuple[str, ...] = ()) -> dict[str, Any]:
        blobs = dict(self._feeds)
        for op, weights in zip(self._ops, self._weights, strict=True):
            result = _apply(op, [blobs[name] for name in op.inputs], weights)
            for name in op.inputs:
                if self._last_use[name] is op and name not in keep:
                    blobs.pop(name, None)
            blobs[op.output] = result
        return blobs

    def infer(self, keep: tuple[str, ...] = ()) -> dict[str, Any]:
        with torch.inference_mode():
            return self.run(keep)

    def step(self) -> None:
        self._optimizer.zero_grad()
        torch.stack([it for name, it in self.run().items() if "loss" in name]).sum().backward()
        self._optimizer.step()


def _apply(op: Op, x: list[Any], weights: list[Any]) -> Any:
    s = op.settings
    window = {
        "stride": s.get("stride", 1),
        "padding": s.get("pad", 0),
        "dilation": s.get("dilation", 1),
    }
    match op.kind:
        case "Convolution":
            return functional.conv2d(x[0], *weights, **window)
        case "DeformableConvolution":
            result = ops.deform_conv2d(*x, *weights, **window)
            return result.contiguous(memory_format=torch.channels_last)
        case "Deconvolution":
            return functional.conv_transpose2d(x[0], *weights, groups=s["group"], **window)
        case "Affine":
            return torch.addcmul(weights[1][:, None, None], x[0], weights[0][:, None, None])
        case "InnerProduct":
            return functional.linear(x[0].flatten(1), *weights)
        case "ReLU":
            return x[0].relu_()
        case "Eltwise":
            return sum(x[1:], x[0])
        case "Concat":
            return torch.cat(x, 1)
        case "Pooling" if s.get("pool") == _AVERAGE:
            return x[0].mean((2, 3), keepdim=True)
        case "Pooling":
            rounds_up = s.get("round_mode") != _FLOOR
            return functional.max_pool2d(x[0], s["kernel_size"], ceil_mode=rounds_up, **window)
        case "ROIPooling":
            return ops.roi_pool(*x, s["pooled_h"], s["spatial_scale"])
        case "PSROIPooling":  # the same work, on slightly different bins
            return ops.ps_roi_pool(*x, s["group_size"], s["spatial_scale"])
        case "Crop":
            (*_, height, width), start = s["shape"], s["offset"]
            return x[0][..., start : start + height, start : start + width]
        case "Interp":
            return functional.interpolate(x[0], s["shape"][2:], mode="bilinear", align_corners=True)
        case "Reshape" | "Flatten":
            return x[0].reshape(s["shape"])
        case "Dropout":
            return functional.dropout(x[0], training=torch.is_grad_enabled())
        case "Softmax":
            return x[0].softmax(1)
        case "SoftmaxWithLoss":
            labels = x[1].long().reshape(len(x[0]), *x[0].shape[2:])
            return functional.cross_entropy(x[0], labels, ignore_index=s.get("ignore_label", -100))
        case "SmoothL1Loss":
            terms = functional.smooth_l1_loss(x[0], x[1], reduction="none", beta=s["sigma"] ** -2)
            return (terms * x[2]).sum() / s["normalizer"]
    raise NotImplementedError(op.kind)
