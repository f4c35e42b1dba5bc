"""Deformable convolution as the paper writes it, with every pixel of the map in each sum.

y(p0) = sum over taps pn of w(pn) * m(pn) * x(p0 + pn + offset(pn))      (equation 2, and DCNv2)
x(p)  = sum over pixels q of g(qy, py) * g(qx, px) * x(q)                (equations 3 and 4)
"""

import numpy as np


def g(p, size, border):
    """The bilinear kernel max(0, 1 - |q - p|) for each pixel q, and its slope to the right of p."""
    counts = (p > -1 if border == "ZERO_PAD" else p >= 0) & (p < size)
    repeats_edge = (border == "ORIGINAL_2017") & (p >= size - 1)
    distance = np.arange(size) - np.where(repeats_edge, size - 1, np.where(counts, p, 0))[..., None]
    value = np.maximum(0, 1 - abs(distance))
    slope = 1.0 * ((distance > 0) & (distance <= 1)) - ((distance > -1) & (distance <= 0))
    return value * counts[..., None], slope * (counts & ~repeats_edge)[..., None]


def deformable_convolution(conv, data, offset, weight, top_diff, mask=None, bias=None):
    """The top and all gradients. Axes: n image, d deformable group, c channel, t tap,
    (u, v) output position, (y, x) input position, g weight group, o output."""
    batch, channels, height, width = data.shape
    fields = (batch, conv.deformable_group, -1, *top_diff.shape[2:])
    tap_y, tap_x = np.indices(conv.kernel_size).reshape(2, -1, 1, 1)
    u, v = np.indices(top_diff.shape[2:])
    y = (
        u * conv.stride[0]
        - conv.pad[0]
        + tap_y * conv.dilation[0]
        + offset[:, 0::2].reshape(fields)
    )
    x = (
        v * conv.stride[1]
        - conv.pad[1]
        + tap_x * conv.dilation[1]
        + offset[:, 1::2].reshape(fields)
    )
    (g_y, slope_y), (g_x, slope_x) = g(y, height, conv.border), g(x, width, conv.border)
    m = np.ones_like(y) if mask is None else mask.reshape(fields)
    maps = data.reshape(batch, conv.deformable_group, -1, height, width)

    def sample(along_y, along_x):
        return np.einsum("ndtuvy,ndtuvx,ndcyx->ndctuv", along_y, along_x, maps, optimize=True)

    samples = sample(g_y, g_x)
    columns = (m[:, :, None] * samples).reshape(
        batch, conv.group, channels // conv.group, *y.shape[2:]
    )
    w = weight.reshape(conv.group, -1, channels // conv.group, y.shape[2])
    top = np.einsum("goct,ngctuv->ngouv", w, columns).reshape(top_diff.shape)

    dy = top_diff.reshape(batch, conv.group, -1, *top_diff.shape[2:])
    d = np.einsum("goct,ngouv->ngctuv", w, dy).reshape(samples.shape)
    by_y, by_x = (m * (d * s).sum(2) for s in (sample(slope_y, g_x), sample(g_y, slope_x)))
    by_map = np.einsum("ndctuv,ndtuvy,ndtuvx->ndcyx", d * m[:, :, None], g_y, g_x, optimize=True)
    results = {
        "top": top if bias is None else top + bias[:, None, None],
        "data_diff": by_map.reshape(data.shape),
        "offset_diff": np.stack([by_y, by_x], 3).reshape(offset.shape),
        "weight_diff": np.einsum("ngouv,ngctuv->goct", dy, columns).reshape(weight.shape),
    }
    if mask is not None:
        results["mask_diff"] = (d * samples).sum(2).reshape(mask.shape)
    if bias is not None:
        results["bias_diff"] = top_diff.sum((0, 2, 3))
    return results
