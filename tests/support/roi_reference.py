"""The three RoI poolings, one bin at a time."""

from itertools import product

import numpy as np


def round_away(x):
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


def whole_cells(begin, end, size):
    return slice(*np.clip([np.floor(begin), np.ceil(end)], 0, size).astype(int))


def max_pooling(data, rois, spatial_scale, pooled_h, pooled_w):
    top = np.zeros((len(rois), data.shape[1], pooled_h, pooled_w))
    for r, i, j in np.ndindex(len(rois), pooled_h, pooled_w):
        x1, y1, x2, y2 = round_away(rois[r, 1:] * spatial_scale)
        h, w = (
            np.float32(max(y2 - y1 + 1, 1)) / pooled_h,
            np.float32(max(x2 - x1 + 1, 1)) / pooled_w,
        )
        rows = whole_cells(y1 + i * h, y1 + (i + 1) * h, data.shape[2])
        columns = whole_cells(x1 + j * w, x1 + (j + 1) * w, data.shape[3])
        cells = data[int(rois[r, 0]), :, rows, columns]
        top[r, :, i, j] = cells.max((1, 2)) if cells.size else 0
    return top


def span(roi, spatial_scale):
    """The (x, y) of a region's corner on the map, and its (width, height)."""
    corner = round_away(roi[1:3]) * spatial_scale
    return corner, np.maximum((round_away(roi[3:]) + 1) * spatial_scale - corner, 0.1)


def average_pooling(data, rois, spatial_scale, output_dim, group_size):
    maps = data.reshape(len(data), output_dim, group_size, group_size, *data.shape[2:])
    top = np.zeros((len(rois), output_dim, group_size, group_size))
    for r, i, j in np.ndindex(len(rois), group_size, group_size):
        (x, y), size = span(rois[r], spatial_scale)
        w, h = size / group_size
        rows = whole_cells(y + i * h, y + (i + 1) * h, data.shape[2])
        columns = whole_cells(x + j * w, x + (j + 1) * w, data.shape[3])
        cells = maps[int(rois[r, 0]), :, i, j, rows, columns]
        top[r, :, i, j] = cells.mean((1, 2)) if cells.size else 0
    return top


def deformable_pooling(
    data,
    rois,
    offset,
    spatial_scale,
    output_dim,
    group_size,
    pooled_size,
    part_size,
    sample_per_part,
    trans_std,
):
    height, width = data.shape[2:]
    maps = data.reshape(len(data), output_dim, group_size, group_size, height, width)
    top = np.zeros((len(rois), output_dim, pooled_size, pooled_size))
    for r, c, i, j in np.ndindex(top.shape):
        corner, size = span(rois[r], spatial_scale)
        k = c * (offset.shape[1] // 2) // output_dim
        shift = offset[
            r, 2 * k : 2 * k + 2, i * part_size // pooled_size, j * part_size // pooled_size
        ]
        start = corner - 0.5 + size * (np.array([j, i]) / pooled_size + trans_std * shift)
        xs, ys = (
            start + np.arange(sample_per_part)[:, None] * size / pooled_size / sample_per_part
        ).T
        cells = maps[
            int(rois[r, 0]), c, i * group_size // pooled_size, j * group_size // pooled_size
        ]
        samples = [
            kernel(y, height) @ cells @ kernel(x, width)
            for y, x in product(ys, xs)
            if -0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5
        ]
        top[r, c, i, j] = np.mean(samples) if samples else 0
    return top


def kernel(position, size):
    return np.maximum(0, 1 - abs(np.arange(size) - np.clip(position, 0, size - 1)))
