"""What detectors learn from: anchor and proposal targets, hard examples and the smooth L1 loss."""

import box_reference as reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import run_once
from probe import finite_differences, forward_in_double, run_layer

from caffe_dcn.runtime.pycaffe import caffe

SEEDS = st.integers(0, 2**32 - 1)
NO_OBJECTS = np.zeros((0, 5))


def objects(random, count, classes=4):
    boxes = reference.random_boxes(random, count, 150, 230).round()
    return np.column_stack([boxes, random.integers(1, classes, count)])


def anchor_targets(gt_boxes, settings="", image=(160, 240), classes=2):
    height, width = np.ceil(np.divide(image, 16)).astype(int)
    labels, *maps = run_once(
        "AnchorTarget",
        f"anchor_target_param {{ {settings} }}",
        "labels targets weights shares",
        scores=np.zeros((1, 9 * classes, height, width)),
        gt_boxes=gt_boxes,
        im_info=[[*image, 1]],
    )
    by_anchor = (it.reshape(9, 4, -1).transpose(0, 2, 1).reshape(-1, 4) for it in maps)
    return labels.ravel(), *by_anchor


@given(SEEDS, st.sampled_from([-1, -2]))
def test_ignored_regions_are_neither_objects_nor_background(seed, mark):
    random = np.random.default_rng(seed)
    truth, region = objects(random, 70), objects(random, 1)
    region[:, 4] = mark
    truth = truth[: random.choice([0, 1, 70])]
    settings = "scale: [2, 4, 8] batch_size: 9999 inside_only: false"
    before, after = (anchor_targets(it, settings)[0] for it in (truth, np.vstack([truth, region])))
    anchors = reference.anchors(10, 15, (2, 4, 8)).reshape(-1, 4)
    sides = (
        np.minimum(anchors[:, 2:], region[:, 2:4]) - np.maximum(anchors[:, :2], region[:, :2]) + 1
    )
    inside = sides.clip(0).prod(1) / (anchors[:, 2:] - anchors[:, :2] + 1).prod(1)
    overlap = reference.iou(anchors, region[:, :4])[:, 0]
    ignored = (overlap >= 0.3) | ((mark == -2) & (inside >= 0.5))
    clear = (abs(inside - 0.5) > 1e-4) & (abs(overlap - 0.3) > 1e-4)
    np.testing.assert_array_equal(
        after[clear], np.where(ignored & (before == 0), -1, before)[clear]
    )


@given(SEEDS, st.integers(1, 5), st.booleans(), st.booleans())
def test_anchor_labels_and_targets(seed, count, inside_only, class_aware):
    truth = objects(np.random.default_rng(seed), count)
    settings = (
        f"scale: [2, 4, 8] batch_size: 9999 inside_only: {inside_only} class_aware: {class_aware}"
    )
    labels, targets, weights, shares = anchor_targets(truth, settings, classes=4)

    anchors = reference.anchors(10, 15, (2, 4, 8)).reshape(-1, 4)
    usable = ((anchors >= 0) & (anchors < (240, 160, 240, 160))).all(1) | (not inside_only)
    overlaps = (reference.iou(anchors, truth[:, :4]) * usable[:, None]).astype(np.float32)
    best = ((overlaps == overlaps.max(0)) & (overlaps > 0)).any(1)
    positive = best | (overlaps.max(1) >= np.float32(0.7))
    matched = truth[overlaps.argmax(1)]
    expected = np.where(usable & (overlaps.max(1) < np.float32(0.3)), 0, -1)
    np.testing.assert_array_equal(
        labels, np.where(positive, matched[:, 4] if class_aware else 1, expected)
    )
    np.testing.assert_array_equal(weights, np.tile(positive[:, None], 4))
    np.testing.assert_allclose(
        targets, weights * reference.encode(anchors, matched[:, :4]), atol=1e-5
    )
    np.testing.assert_allclose(shares, weights / (labels >= 0).sum(), 1e-6)


def test_anchors_are_drawn_within_the_quota_and_by_seed():
    def draw(seed):
        caffe.set_random_seed(seed)
        truth = objects(np.random.default_rng(0), 30)
        return anchor_targets(truth, "scale: [2, 4, 8] batch_size: 20 fg_fraction: 0.25")[0]

    assert [(draw(1) == label).sum() for label in (0, 1)] == [15, 5]
    assert (draw(1) == draw(1)).all() and (draw(1) != draw(2)).any()


def test_a_box_that_no_anchor_touches_makes_none_positive():
    labels = anchor_targets([[0, 0, 3, 3, 1]], image=(400, 400))[0]
    assert set(labels) == {-1, 0}


def test_images_without_objects_or_usable_anchors():
    labels, _, weights, _ = anchor_targets(NO_OBJECTS, image=(600, 800))
    assert (labels == 0).sum() == 256 and labels.max() == 0 and not weights.any()
    assert (anchor_targets([[10, 10, 200, 90, 1]], image=(102, 1000))[0] == -1).all()


def proposal_targets(rois, gt_boxes, settings=""):
    settings = f"proposal_target_param {{ num_classes: 4 std: [0.1, 0.1, 0.2, 0.2] {settings} }}"
    rois = np.pad(rois, [(0, 0), (1, 0)])
    return run_once("ProposalTarget", settings, "a b c d", rois=rois, gt_boxes=gt_boxes)


@given(SEEDS, st.sampled_from([0, 8, 128]), st.sampled_from([0, 0.1]), st.booleans())
def test_proposal_targets(seed, batch, least, shared):
    random = np.random.default_rng(seed)
    truth, proposals = objects(random, 3), reference.random_boxes(random, 200).round()
    settings = f"batch_size: {batch} bg_thresh_lo: {least} class_agnostic: {shared}"
    rois, labels, targets, weights = proposal_targets(proposals, truth, settings)

    available = reference.iou(np.vstack([proposals, truth[:, :4]]), truth[:, :4]).max(1)
    foreground = min((available >= 0.5).sum(), batch // 4 or 999)
    background = ((available < 0.5) & (available >= least)).sum()
    assert len(rois) == min(foreground + background, batch or 999)
    overlaps = reference.iou(rois[:, 1:], truth[:, :4])
    assert ((overlaps.max(1) >= 0.5) == (np.arange(len(rois)) < foreground)).all()
    matched = truth[overlaps.argmax(1)][:foreground]
    np.testing.assert_array_equal(labels, np.pad(matched[:, 4], (0, len(rois) - foreground)))

    expected = np.zeros((2, len(rois), 2 if shared else 4, 4))
    places = np.arange(foreground), 1 if shared else matched[:, 4].astype(int)
    expected[0][places] = reference.encode(rois[:foreground, 1:], matched[:, :4]) / (
        0.1,
        0.1,
        0.2,
        0.2,
    )
    expected[1][places] = 1
    np.testing.assert_allclose([targets, weights], expected.reshape(2, len(rois), -1), atol=1e-4)


def test_an_image_without_objects_is_all_background():
    proposals = reference.random_boxes(np.random.default_rng(0), 200)
    rois, labels, _, weights = proposal_targets(proposals, NO_OBJECTS, "bg_thresh_lo: 0.1")
    assert len(rois) == 128 and not labels.any() and not weights.any()
    assert len(proposal_targets(np.zeros((0, 4)), NO_OBJECTS)[0]) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [([0, 0, 9, 9, 4], "class from 1 to 3, got 4"), ([9, 0, 0, 9, 1], "row 0 is no box")],
)
def test_bad_objects_are_named(row, message):
    with pytest.raises(ValueError, match=f"ProposalTarget layer 'tested': .*{message}"):
        proposal_targets(np.zeros((1, 4)), [row])


def test_targets_in_double():
    truth, info = [[16, 16, 47, 47, 2]], [[64, 64, 1]]
    text = 'type: "AnchorTarget" anchor_target_param { ratio: 1 scale: 3 }'
    bottoms = np.zeros((1, 2, 4, 4)), truth, info
    labels, targets, _ = forward_in_double(
        text, bottoms, [(1, 1, 4, 4), (1, 4, 4, 4), (1, 4, 4, 4)]
    )
    assert (labels[0, 0, 1:3, 1:3] == 1).all()
    np.testing.assert_allclose(targets[0, :, 1, 1], [1 / 6, 1 / 6, *np.log([2 / 3] * 2)], 1e-14)

    text = 'type: "ProposalTarget" proposal_target_param { num_classes: 3 }'
    shapes = (2, 5), (2,), (2, 12), (2, 12)
    _, labels, targets, _ = forward_in_double(text, [[[0, 16, 16, 47, 55]], truth], shapes)
    assert labels.tolist() == [2, 2]
    np.testing.assert_allclose(targets[0, 8:], [0, -0.1, 0, np.log(0.8)], 1e-14)


@given(SEEDS, st.integers(1, 40))
def test_the_hardest_examples_are_kept(seed, keep):
    random = np.random.default_rng(seed)
    scores, (predicted, targets) = random.normal(0, 3, (30, 5)), random.normal(size=(2, 30, 8))
    labels, weights = random.integers(0, 5, 30), random.integers(0, 2, (30, 8))
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(30), labels]
    losses += (weights * reference.smooth_l1(predicted - targets)).sum(1)
    hard = np.isin(np.arange(30), np.argsort(-losses)[:keep])

    settings = f"box_annotator_ohem_param {{ roi_per_img: {keep} }}"
    bottoms = dict(zip("abcde", (scores, predicted, labels, targets, weights), strict=True))
    for kept_labels, kept_weights in (
        run_once("BoxAnnotatorOHEM", settings, "f g", **bottoms),
        forward_in_double(
            f'type: "BoxAnnotatorOHEM" {settings}', bottoms.values(), [(30,), (30, 8)]
        ),
    ):
        np.testing.assert_array_equal(kept_labels, np.where(hard, labels, -1))
        np.testing.assert_array_equal(kept_weights, weights * hard[:, None])


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize(
    ("settings", "sigma", "divisor"), [("", 1, 3), ("sigma: 3 normalizer: 7", 3, 7)]
)
def test_smooth_l1_and_its_gradients(count, settings, sigma, divisor):
    values = np.random.default_rng(0).normal(0, 0.7, (count, 3, 8))
    bottoms = dict(zip(("predicted", "target", "inside", "outside"), values, strict=False))
    text = f'type: "SmoothL1Loss" loss_weight: 2 smooth_l1_loss_param {{ {settings} }}'

    def run(**changes):
        return run_layer(text, bottoms | changes, {}, np.array(2.0))

    error = bottoms.get("inside", 1) * (values[0] - values[1])
    expected = (bottoms.get("outside", 1) * reference.smooth_l1(error, sigma)).sum() / divisor
    np.testing.assert_allclose(run()["top"], expected, 1e-12)
    settings = f"smooth_l1_loss_param {{ {settings} }}"
    np.testing.assert_allclose(
        run_once("SmoothL1Loss", settings, "loss", **bottoms), expected, 1e-5
    )
    for name in ("predicted", "target"):
        slopes = finite_differences(lambda x, n=name: run(**{n: x})["top"], bottoms[name], 2, 1e-6)
        np.testing.assert_allclose(run()[f"{name}_diff"], slopes, atol=1e-7)


def test_smooth_l1_names_a_mismatch():
    with pytest.raises(ValueError, match=r"'tested': .* shape \(3, 8\), got \(3, 4\)"):
        run_once("SmoothL1Loss", "", "loss", a=np.zeros((3, 8)), b=np.zeros((3, 4)))
