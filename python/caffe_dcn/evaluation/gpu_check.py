"""Runs each layer that has CUDA code of ours on a GPU and on the CPU, and compares the two."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.runtime.devices import running_on
from caffe_dcn.runtime.pycaffe import caffe, make_net

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Case:
    kind: str
    settings: dict[str, Any]
    bottoms: Arrays

    def run(self, gpu: int | None) -> Arrays:
        """The top, and the gradients of the bottoms and parameters."""
        random = np.random.default_rng(0)
        with running_on(gpu):
            net = self._net()
            parameters = {f"parameter {i}": it for i, it in enumerate(net.params.get("top", []))}
            for blob in parameters.values():
                blob.data[...] = random.normal(size=blob.data.shape)
            top = net.forward(**self.bottoms)["top"].copy()
            net.blobs["top"].diff[...] = random.normal(size=top.shape)
            net.backward()
            blobs = {name: net.blobs[name] for name in self.bottoms} | parameters
            return {"top": top} | {
                f"{name}'s gradient": it.diff.copy() for name, it in blobs.items()
            }

    def _net(self) -> Any:
        spec = caffe.NetSpec()
        for name, values in self.bottoms.items():
            spec[name] = caffe.layers.Input(shape={"dim": list(values.shape)})
        spec.top = getattr(caffe.layers, self.kind)(
            *(spec[it] for it in self.bottoms), **self.settings
        )
        definition = spec.to_proto()
        definition.force_backward = True
        return make_net(definition, caffe.TRAIN)


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> NDArray[Any]:
        return random.normal(size=shape)

    data = {"data": normal(2, 72, 19, 23)}
    window = {"num_output": 20, "kernel_size": 3, "pad": 2, "dilation": 2, "group": 2}
    fields = {"offset": 2 * normal(2, 54, 19, 23), "mask": normal(2, 27, 19, 23)}
    yield Case("DeformableConvolution", window | {"deformable_group": 3}, data | fields)
    yield Case("Convolution", window, data)
    yield Case("Deconvolution", {"convolution_param": window | {"stride": 2}}, data)

    corners = np.sort(random.uniform(-8, 100, (30, 2, 2)), axis=1).reshape(-1, 4)
    regions = data | {"rois": np.column_stack([random.integers(2, size=30), corners])}
    grid = {"spatial_scale": 0.25, "output_dim": 8, "group_size": 3}
    yield Case("ROIPooling", {"spatial_scale": 0.25, "pooled_h": 3, "pooled_w": 2}, regions)
    yield Case("PSROIPooling", grid, regions)
    moved = grid | {"sample_per_part": 4, "trans_std": 0.1}
    yield Case("DeformablePSROIPooling", moved, regions | {"offset": normal(30, 4, 3, 3)})

    yield Case("Interp", {"height": 50, "width": 17}, data)
    yield Case("SmoothL1Loss", {}, data | {"target": normal(2, 72, 19, 23)})
    maps = {"probs": random.random((1, 18, 19, 23)), "deltas": 0.2 * normal(1, 36, 19, 23)}
    yield Case("Proposal", {}, maps | {"im_info": np.array([[304, 368, 1]])})


def tolerance() -> float:
    """cuDNN may choose Winograd's method, which rounds more than ours. TF32 has 10 bits."""
    return 3e-3 if os.environ.get("CAFFE_DCN_TF32") == "on" else 1e-4


def compare(gpu: int) -> Iterator[tuple[str, float, str]]:
    """Each layer's type and largest error, and the array that has it."""
    for case in cases():
        yield case.kind, *largest_error(case.run(gpu), case.run(None))


def largest_error(actual: Arrays, expected: Arrays) -> tuple[float, str]:
    """As a share of an array's largest value, with that array's name."""

    def error(name: str) -> float:
        if actual[name].shape != expected[name].shape or not np.isfinite(actual[name]).all():
            return np.inf
        return float(
            np.abs(actual[name] - expected[name]).max() / (np.abs(expected[name]).max() or 1)
        )

    return max((error(name), name) for name in expected)
