"""The rules for boxes in plain NumPy. Both ends belong to a box."""

import numpy as np


def sides(boxes):
    return boxes[..., 2:] - boxes[..., :2] + 1


def centres(boxes):
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def iou(a, b):
    a, b = np.reshape(a, (-1, 1, 4)), np.reshape(b, (1, -1, 4))
    shared = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]) + 1
    shared = shared.clip(0).prod(2)
    return shared / (sides(a).prod(2) + sides(b).prod(2) - shared)


def encode(reference, target):
    shift = (centres(target) - centres(reference)) / sides(reference)
    return np.concatenate([shift, np.log(sides(target) / sides(reference))], -1)


def nms(boxes, scores, threshold):
    overlaps, kept = iou(boxes, boxes), []
    for index in np.argsort(-scores, kind="stable"):
        if not (overlaps[index, kept] > threshold).any():
            kept.append(index)
    return kept


def anchors(height, width, scales):
    """Of shape (A, H, W, 4), for the ratios 0.5, 1 and 2."""
    sizes = np.array(
        [np.multiply(size, s) for size in ((23, 12), (16, 16), (11, 22)) for s in scales]
    )
    middle = 16 * np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 7.5
    reach = (sizes[:, None, None] - 1) / 2
    return np.concatenate([middle - reach, middle + reach], -1)


def random_boxes(random, count, height=200, width=300):
    return np.sort(random.random((count, 2, 2)), 1).reshape(count, 4) * ([width, height] * 2)


def smooth_l1(z, sigma=1):
    return np.where(abs(z) < 1 / sigma**2, (sigma * z) ** 2 / 2, abs(z) - 0.5 / sigma**2)
