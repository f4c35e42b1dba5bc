"""From maps and deltas to boxes: NMS, Proposal and DecodeBoxes."""

import box_reference as reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import feed, make_net, one_layer, run_once
from probe import SIMD_TARGETS, forward_in_double, running_on

from caffe_dcn.runtime._kernels import iou, nms

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(0, 400), st.floats(0, 1), st.sampled_from(list(SIMD_TARGETS)))
def test_nms_and_iou_match_the_reference(seed, count, threshold, target):
    random = np.random.default_rng(seed)
    boxes = reference.random_boxes(random, count).round(-1)  # with copies, and touching edges
    scores = random.random(count).round(1)
    with running_on(target):
        np.testing.assert_allclose(iou(boxes[:7], boxes), reference.iou(boxes[:7], boxes), 1e-12)
        assert nms(boxes, scores, threshold).tolist() == reference.nms(boxes, scores, threshold)


def test_nms_drops_only_above_the_threshold_and_skips_nan():
    boxes = [[0, 0, 9, 9], [0, 0, 9, 4], [50, 50, 60, 60]]
    assert nms(boxes, [3, 2, np.nan], 0.5).tolist() == [0, 1]
    assert nms(boxes, [3, 2, 1], 0.49).tolist() == [0, 2]
    with pytest.raises(ValueError, match="2 scores for 3 boxes"):
        nms(boxes, [1, 2], 0.5)


@pytest.mark.parametrize("case", ["voc", "min_size"])
def test_golden_proposals(shared, case):
    golden = np.load(shared / f"golden/proposal_{case}.npz")
    settings = (
        f"proposal_param {{ feat_stride: {golden['feat_stride']} min_size: {golden['min_size']} "
        f"scale: {golden['scales'].tolist()} ratio: {golden['ratios'].tolist()} "
        f"pre_nms_topn: {golden['pre_nms_top_n']} post_nms_topn: {golden['post_nms_top_n']} "
        f"nms_thresh: {golden['nms_thresh']} }}"
    )
    bottoms = {name: golden[name] for name in ("probs", "deltas", "im_info")}
    single = run_once("Proposal", settings, "rois scores", **bottoms)
    shapes = [it.shape for it in single]
    double = forward_in_double(f'type: "Proposal" {settings}', bottoms.values(), shapes)
    for rois, scores in (single, double):
        np.testing.assert_allclose(rois, golden["rois"], 0, 1e-3)
        np.testing.assert_array_equal(scores.ravel(), golden["scores"].ravel())


def propose(deltas=0, probs=None, im_info=(64, 96, 1), settings="min_size: 0", tops="rois scores"):
    probs = np.random.default_rng(0).random((1, 18, 4, 6)) if probs is None else probs
    deltas = np.broadcast_to(deltas, (1, 36, 4, 6))
    settings = f"proposal_param {{ {settings} }}"
    return run_once("Proposal", settings, tops, probs=probs, deltas=deltas, im_info=[im_info])


def test_class_aware_proposals_carry_their_probabilities():
    probs = np.zeros((1, 3, 9, 4, 6))
    probs[0, :, 3, 2, 1] = 0.2, 0.3, 0.5
    rois, scores, by_class = propose(
        probs=probs.reshape(1, 27, 4, 6),
        settings="min_size: 0 scale: [1, 2, 4]",
        tops="rois scores by_class",
    )
    np.testing.assert_allclose([*rois[0], *scores[0]], [0, 16, 32, 31, 47, 0.8])
    np.testing.assert_allclose(by_class[0], [0.2, 0.3, 0.5])


@pytest.mark.parametrize("delta", [1000, -1000, 1e30, np.inf, np.nan])
def test_wild_deltas_give_finite_boxes_on_the_image(delta):
    rois, _ = propose(delta)
    assert len(rois) and (rois >= 0).all() and (rois[:, 1:] <= (95, 63, 95, 63)).all()


def test_the_whole_image_stands_in_when_nothing_is_left():
    rois, scores = propose(settings="min_size: 500")
    assert (rois.tolist(), scores.tolist()) == ([[0, 0, 0, 95, 63]], [[0]])


def test_unset_im_info_means_the_whole_map():
    np.testing.assert_array_equal(propose(im_info=(0, 0, 0))[0], propose()[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probs": (1, 17, 4, 6)}, "9 channels for each of 2 or more classes, got 17"),
        ({"probs": (2, 18, 4, 6)}, "1 image at a time, got 2"),
        ({"deltas": (1, 36, 4, 5)}, r"shape \(1, 36, 4, 6\), got \(1, 36, 4, 5\)"),
        ({"im_info": (1, 2)}, r"im_info must have shape \(1, 3\)"),
        ({"im_info": None}, "takes 3 bottoms"),
    ],
)
def test_wrong_shapes_are_named(change, message):
    shapes = {"probs": (1, 18, 4, 6), "deltas": (1, 36, 4, 6), "im_info": (1, 3)} | change
    with pytest.raises(ValueError, match=f"Proposal layer 'mine': .*{message}"):
        make_net(one_layer("mine", "Proposal", "", shapes))


@given(SEEDS, st.integers(0, 5))
def test_decoding_undoes_encoding(seed, count):
    random = np.random.default_rng(seed)
    rois = reference.random_boxes(random, count)
    targets = reference.random_boxes(random, 3 * count).reshape(count, 3, 4)
    deltas = reference.encode(rois[:, None], targets) / (0.1, 0.1, 0.2, 0.2)
    bottoms = {"rois": np.pad(rois, [(0, 0), (1, 0)]), "deltas": deltas, "im_info": [[150, 250, 1]]}
    settings = "decode_boxes_param { std: [0.1, 0.1, 0.2, 0.2] }"
    expected = np.minimum(targets, (249, 149, 249, 149))
    (single,) = run_once("DecodeBoxes", settings, "boxes", **bottoms)
    np.testing.assert_allclose(single, expected, atol=1e-3)
    if count:
        text = f'type: "DecodeBoxes" {settings}'
        (double,) = forward_in_double(text, bottoms.values(), [expected.shape])
        np.testing.assert_allclose(double, expected, atol=1e-4)  # the deviations are floats


def test_a_bad_image_index_or_im_info_is_an_error():
    shapes = {"rois": (1, 5), "deltas": (1, 4), "im_info": (1, 3)}
    net = make_net(one_layer("mine", "DecodeBoxes", "", shapes))
    with pytest.raises(ValueError, match="roi 0 is of image 1"):
        feed(net, rois=np.ones((1, 5)))
    with pytest.raises(ValueError, match="im_info must hold"):
        feed(net, rois=np.zeros((1, 5)), im_info=np.array([[100, np.nan, 1]]))
