"""VOC's metrics, and the choice of detections."""

import box_reference as reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffe_dcn.evaluation.average_precision import ImageResult, curves
from caffe_dcn.evaluation.benchmark_formats import coco_scores
from caffe_dcn.inference.detections import Candidates, select

A, B, ELSEWHERE = (0, 0, 9, 9), (20, 0, 29, 9), (50, 50, 59, 59)


def result(truth, found, difficult=()):
    rows = [(1, *box, box in difficult, 0, 100) for box in truth]
    scored = [(1, *box, 1 - i / 100) for i, box in enumerate(found)]
    return ImageResult("x", np.reshape(rows, (-1, 8)), np.reshape(scored, (-1, 6)))


@pytest.mark.parametrize(
    ("image", "area", "eleven"),
    [
        (result([A, B], [A, B]), 1, 1),
        (result([A, B], []), 0, 0),
        (result([A, B], [A]), 1 / 2, 6 / 11),
        (result([A, B], [A, A, B]), 5 / 6, (6 + 5 * 2 / 3) / 11),  # a repeat is wrong
        (result([A, B], [ELSEWHERE, A, B]), 2 / 3, 2 / 3),
        (result([A, B], [B, B, A], difficult=[B]), 1, 1),
        (result([A], [(0, 0, 9, 4)]), 1, 1),  # exactly 0.5 matches, as in VOC's own code
    ],
)
def test_worked_examples(image, area, eleven):
    curve, absent = curves([image], 3, 0.5)
    assert (curve.area(), curve.eleven_points(), absent) == (
        pytest.approx(area),
        pytest.approx(eleven),
        None,
    )


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.5, 0.7]))
def test_curves_match_one_detection_at_a_time(seed, threshold):
    random, images = np.random.default_rng(seed), []
    for _ in range(3):
        boxes, labels = reference.random_boxes(random, 5), random.integers(1, 3, 5)
        truth = np.column_stack([labels, boxes, random.random(5) < 0.2, np.zeros((5, 2))])
        near = boxes[random.integers(0, 5, 12)] + random.normal(0, 4, (12, 4))
        near[:, 2:] = np.maximum(near[:, 2:], near[:, :2])
        found = np.column_stack([random.integers(1, 3, 12), near, -np.sort(-random.random(12))])
        images.append(ImageResult("x", truth, found))

    ranked = sorted((-row[5], i, *row[:5]) for i, it in enumerate(images) for row in it.found)
    taken, hits = set(), []
    for _, index, label, *box in ranked:
        truth = images[index].truth
        overlaps = reference.iou(box, truth[:, 1:5])[0] * (truth[:, 0] == 1)
        close, key = overlaps.max() >= threshold, (index, overlaps.argmax())
        if label == 1 and not (close and truth[key[1], 5]):
            hits.append(close and key not in taken)
            taken |= {key} if close else set()
    if curve := curves(images, 3, threshold)[0]:
        np.testing.assert_allclose(curve.precision, np.cumsum(hits) / np.arange(1, len(hits) + 1))


def test_coco_scores_with_and_without_detections():
    perfect, nothing = (coco_scores([result([A, B], found)], 2) for found in ([A, B], []))
    assert (perfect["AP"], perfect["APlarge"], nothing["AP"]) == (pytest.approx(100), None, 0)


def test_selection_suppresses_within_a_class_and_votes():
    boxes = np.array([A, (0, 0, 9, 11), B], float)[:, None]
    rounds = [Candidates(np.array([[0.1, 0.6, 0.3], [0.4, 0.2, 0.4], [0.9, 0.1, 0]]), boxes)]

    def chosen(min_score=0.05, limit=10, vote=False):
        return [(it.name, it.score, it.box) for it in select(rounds, "_ab", min_score, limit, vote)]

    assert chosen() == [("a", 0.6, A), ("b", 0.4, (0, 0, 9, 11)), ("a", 0.1, B)]
    assert chosen(min_score=0.3) == chosen(limit=2) == chosen()[:2]
    assert chosen(min_score=0.5, vote=True) == [("a", 0.6, pytest.approx((0, 0, 9, 9.5)))]
    assert chosen(min_score=0.7) == []
