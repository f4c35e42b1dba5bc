"""Calls the kernels in one of the libraries that CMakeLists.txt builds. It needs only NumPy."""

import ctypes
from dataclasses import dataclass, field

import numpy as np

_GRADIENTS = "data_diff offset_diff mask_diff weight_diff bias_diff"
ARRAYS = {
    "convolution": f"data offset mask weight bias top top_diff {_GRADIENTS}",
    "pooling": "data rois offset top top_diff data_diff offset_diff",
    "interpolation": "data top top_diff data_diff",
    "smooth_l1": "prediction target inside outside loss diff",
    "proposals": "probs deltas rois scores by_class",
}
MAX, AVERAGE, DEFORMABLE = range(3)


@dataclass
class Call:
    """A forward and a backward pass. An array that is not named is null."""

    kernel: str
    settings: list
    inputs: dict
    outputs: dict  # the shape of each
    name: str = ""
    expected: dict = field(default_factory=dict)


def convolution_settings(
    data, outputs, kernel_size, stride, pad, dilation, group=1, deformable_group=1, original=False
):
    """`data` is a shape, and the next after `outputs` are pairs."""
    y, x = zip(data[2:], kernel_size, stride, pad, dilation, strict=True)
    return [*data[:2], outputs, group, deformable_group, *y, *x, original]


def pooling_settings(kind, arrays, spatial_scale, group_size=1, sample_per_part=1, trans_std=0):
    batch, _, *size = arrays["data"].shape
    top = arrays["top_diff"].shape
    _, planes, parts, _ = arrays["offset"].shape if "offset" in arrays else (0, 2, top[3], 0)
    offsets = planes // 2, parts, trans_std
    return [kind, batch, *size, *top, group_size, spatial_scale, sample_per_part, *offsets]


def proposal_settings(rules, probs, im_info, stride, ratios, scales):
    """The rules are min_size, how many go into NMS and come out, its threshold, py_faster_rcnn."""
    shapes = [(ratio, scale) for ratio in ratios for scale in scales]
    classes = probs.shape[1] // len(shapes)
    return [*rules, classes, *im_info, stride, *probs.shape[2:], len(shapes), *np.ravel(shapes)]


class KernelLibrary:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))

    def run(self, call, dtype):
        """The outputs. They start at 1, which shows whether they are overwritten or added to."""
        outputs = {name: np.ones(shape, dtype) for name, shape in call.outputs.items()}
        named = {name: np.array(it, dtype, order="C") for name, it in call.inputs.items()} | outputs
        pointers = {name: it.ctypes.data for name, it in named.items()}
        sizes = [named[it].nbytes if it in named else 0 for it in ARRAYS[call.kernel].split()]
        arguments = _arguments(call.kernel, dtype is np.float64, call.settings, pointers)
        count = len(sizes)
        rows = self._library.run_on_copies(*arguments, (ctypes.c_size_t * count)(*sizes), count)
        return {k: v[:rows] for k, v in outputs.items()} if call.kernel == "proposals" else outputs

    def bind(self, kernel, settings, pointers):
        """A function that runs the kernel in float32, on memory that its device has already."""
        arguments = _arguments(kernel, False, settings, pointers)
        return lambda: self._library.run(*arguments)


def _arguments(kernel, is_double, settings, pointers):
    names = ARRAYS[kernel].split()
    numbers = (ctypes.c_double * len(settings))(*map(float, settings))
    arrays = (ctypes.c_void_p * len(names))(*map(pointers.get, names))
    return kernel.encode(), is_double, numbers, arrays
