"""The RoI poolings in ONNX, for one image. They follow layers/kernels/sampling/roi_bins.hpp."""

import numpy as np

from caffe_dcn.exporting.graph import Value
from caffe_dcn.exporting.map_layers import Converter, Layer, require

_Y, _X = 2, 3  # axes of the data


def _max_pooling(layer: Layer) -> Value:
    p, (data, rois) = layer.definition.roi_pooling_param, layer.bottoms
    return data.op(
        "MaxRoiPool", rois, pooled_shape=[p.pooled_h, p.pooled_w], spatial_scale=p.spatial_scale
    )


def _span(rois: Value, axis: int, scale: float, shift: float) -> tuple[Value, Value]:
    """Each region's start and length on the map, of shape (R, 1)."""
    ends = rois.pick([2, 4] if axis == _Y else [1, 3], axis=1)
    ends = ends.op("Sign") * (ends.op("Abs") + 0.5).op("Floor")  # ONNX would round halves to even
    start = ends.pick([0], axis=1) * scale - shift
    return start, ((ends.pick([1], axis=1) + 1.0) * scale - shift - start).op("Max", 0.1)


def _average_pooling(layer: Layer) -> Value:
    p, (data, rois) = layer.definition.psroi_pooling_param, layer.bottoms
    bins = np.arange(p.group_size, dtype=float)

    def shares(axis: int) -> Value:
        """What each cell adds to each bin, of shape (bins, cells, R)."""
        start, length = _span(rois, axis, p.spatial_scale, 0.0)
        step, cells = length / float(p.group_size), data.size(axis).count_up()
        first = (step * bins + start).op("Floor").op("Unsqueeze", [2])
        end = (step * (bins + 1) + start).op("Ceil").op("Unsqueeze", [2])
        inside: Value = ((cells >= first) & (cells < end)).to_float()
        return (inside / inside.op("ReduceSum", [2]).op("Max", 1.0)).transpose(1, 2, 0)

    groups = data.graph.op(
        "Concat", [p.output_dim, *[p.group_size] * 2], data.op("Shape", start=2), axis=0
    )
    by_row = data.op("Reshape", groups).op("MatMul", shares(_X))  # (outputs, bins, bins, H, R)
    return (by_row * shares(_Y).op("Unsqueeze", [1])).total(3).transpose(3, 0, 1, 2)


def _deformable_pooling(layer: Layer) -> Value:
    """GridSample reads the samples, with a batch item for each offset class and group of bins."""
    p, (data, rois, *offset) = layer.definition.deformable_psroi_pooling_param, layer.bottoms
    groups, samples = p.group_size, p.sample_per_part
    bins = p.pooled_size or groups
    require(bins % groups == 0, "a pooled_size that is no multiple of group_size")
    classes, run = layer.shapes[2][1] // 2 if offset else 1, bins // groups
    part_size = p.part_size or bins
    parts = np.minimum(
        (np.arange(bins, dtype=np.float32) / bins * part_size).astype(int), part_size - 1
    )

    # Axes from here on: region, class, bin row, bin column, sample row, sample column.
    coordinates, counts = [], []
    for axis in (_X, _Y):
        start, length = (
            it.reshape(-1, 1, 1, 1, 1, 1) for it in _span(rois, axis, p.spatial_scale, 0.5)
        )
        step, size = length / float(bins), data.size(axis)
        edge = step * _along(axis, bins) + start
        if offset:
            own = (
                offset[0]
                .pick(np.arange(classes) * 2 + (axis == _Y), 1)
                .pick(parts, 2)
                .pick(parts, 3)
            )
            edge = edge + own.op("Unsqueeze", [4, 5]) * p.trans_std * length
        position = edge + step / float(samples) * _along(axis + 2, samples)
        counts.append((position >= -0.5) & (position <= size - 0.5))
        scaled = position.clamp(size - 1.0) * 2.0 / (size - 1.0).op("Max", 1.0) - 1.0
        coordinates.append(scaled.op("Expand", [1, classes, bins, bins, samples, samples]))
    counted = (counts[0] & counts[1]).to_float()
    shares = counted / counted.op("ReduceSum", [4, 5]).op("Max", 1.0)

    def by_group(values: Value, last: int) -> Value:
        split = values.reshape(-1, classes, groups, run, groups, run, samples**2, last)
        return split.transpose(1, 2, 4, 0, 3, 5, 6, 7).reshape(
            classes * groups**2, -1, samples**2, last
        )

    def with_map_size(*shape: int) -> Value:
        return data.graph.op("Concat", shape, data.op("Shape", start=2), axis=0)

    outputs = p.output_dim // classes
    maps = data.op("Reshape", with_map_size(classes, outputs, groups**2)).transpose(0, 2, 1, 3, 4)
    maps = maps.op("Reshape", with_map_size(-1, outputs))
    grid = by_group(data.graph.stack(coordinates), 2)
    sampled = maps.op("GridSample", grid, align_corners=1, padding_mode="border")
    pooled = (sampled * by_group(shares, 1).transpose(0, 3, 1, 2)).total(3)
    pooled = pooled.reshape(classes, groups, groups, outputs, -1, run, run)
    return pooled.transpose(4, 0, 3, 1, 5, 2, 6).reshape(-1, p.output_dim, bins, bins)


def _along(axis: int, count: int) -> np.ndarray:
    return np.arange(count, dtype=float).reshape([-1 if it == axis else 1 for it in range(6)])


CONVERTERS: dict[str, Converter] = {
    "DeformablePSROIPooling": _deformable_pooling,
    "PSROIPooling": _average_pooling,
    "ROIPooling": _max_pooling,
}
