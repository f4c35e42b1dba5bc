"""The dense CRF, as a function and as a layer."""

import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import run_once
from probe import SIMD_TARGETS, forward_in_double, running_on
from scipy.special import softmax
from synthetic import scene

from caffe_dcn import dense_crf

KEYWORDS = ("max_iter", "pos_w", "pos_xy_std", "bi_w", "bi_xy_std", "bi_rgb_std")


def noisy(height=24, width=30, labels=3, seed=0):
    image, mask = scene(seed, height, width)
    mask[mask == 255] = 0
    noise = np.random.default_rng(seed).normal(size=(labels, height, width))
    return (
        image,
        (noise + 1.5 * (mask == np.arange(labels)[:, None, None])).astype(np.float32),
        mask,
    )


def exact(image, scores, max_iter, pos_w, pos_xy_std, bi_w, bi_xy_std, bi_rgb_std):
    """Every pair of pixels, as in the paper."""
    places, colours = np.indices(image.shape[:2]).reshape(2, -1).T, image.reshape(-1, 3)

    def kernel(features):
        pairs = np.exp(-((features[:, None] - features) ** 2).sum(2) / 2)
        return pairs / pairs.sum(1, keepdims=True)

    both = pos_w * kernel(places / pos_xy_std)
    both += bi_w * kernel(np.hstack([places / bi_xy_std, colours / bi_rgb_std]))
    unary = scores.reshape(len(scores), -1).T
    beliefs = softmax(unary, 1)
    for _ in range(max_iter):
        beliefs = softmax(unary + both @ beliefs, 1)
    return beliefs.T.reshape(scores.shape)


@pytest.mark.parametrize("target", SIMD_TARGETS)
@pytest.mark.parametrize("threads", [1, 5])
def test_the_golden_photo(shared, target, threads):
    golden = np.load(shared / "golden/crf_photo.npz")
    with running_on(target, threads):
        found = dense_crf(
            golden["image"], golden["scores"], **{it: golden[it].item() for it in KEYWORDS}
        )
    np.testing.assert_allclose(found, golden["probs"], atol=1e-3)
    assert (found.argmax(0) == golden["labels"]).mean() > 0.9999


@pytest.mark.parametrize("labels", [3, 16, 21])
def test_agreement_with_exact_sums(labels):
    image, scores, mask = noisy(labels=labels)
    settings = dict(zip(KEYWORDS, (5, 2, 2, 3, 10, 25), strict=True))
    found, expected = dense_crf(image, scores, **settings), exact(image, scores, **settings)
    assert abs(found - expected).sum(0).mean() < 0.03
    assert (found.argmax(0) == expected.argmax(0)).mean() > 0.99
    assert (found.argmax(0) == mask).mean() > (scores.argmax(0) == mask).mean() + 0.15


@given(
    st.integers(1, 30),
    st.integers(1, 30),
    st.integers(1, 40),
    st.floats(0.2, 200),
    st.sampled_from(list(SIMD_TARGETS)),
    st.integers(1, 5),
)
def test_any_size_gives_probabilities_that_threads_only_round(
    height, width, labels, std, target, threads
):
    random = np.random.default_rng(height)
    image, scores = (
        random.integers(0, 256, (height, width, 3), np.uint8),
        random.normal(size=(labels, height, width)),
    )
    settings = {"max_iter": 2, "pos_xy_std": std, "bi_xy_std": std, "bi_rgb_std": 5 * std}
    with running_on(target, threads):
        found = dense_crf(image, scores, **settings)
    np.testing.assert_allclose(found.sum(0), 1, 1e-5)
    np.testing.assert_allclose(found, dense_crf(image, scores, **settings), atol=1e-4)


def test_certain_pixels_stay_certain():
    image, _, mask = noisy()
    certain = (mask == np.arange(3)[:, None, None]).astype(float)
    for scores in (np.where(certain, 0, -np.inf), np.where(certain, np.inf, 0), 1e300 * certain):
        np.testing.assert_array_equal(dense_crf(image, scores), certain)
    np.testing.assert_allclose(dense_crf(image, certain).sum(0), 1, 1e-5)
    np.testing.assert_allclose(dense_crf(image, np.full_like(certain, -np.inf)), 1 / 3, 1e-5)


def test_options():
    image, scores, _ = noisy()
    np.testing.assert_allclose(dense_crf(image, scores, max_iter=0), softmax(scores, 0), 1e-5)
    usual = dense_crf(image, scores)
    np.testing.assert_allclose(
        np.exp(dense_crf(image, scores, output_probability=False)), usual, 1e-5
    )
    np.testing.assert_allclose(
        dense_crf(image, scores, pos_w=[1, 2], pos_xy_std=[3, 3]), usual, atol=1e-4
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": np.full((3, 24, 30), np.nan)}, "NaN"),
        ({"scores": np.zeros((24, 30, 3))}, r"\(C, H, W\) scores"),
        ({"image": np.zeros((24, 30, 3))}, "uint8"),
        ({"bi_rgb_std": 0}, "above 0"),
        ({"bi_rgb_std": 1e-6}, "too narrow"),
        ({"pos_w": [1, 2]}, "as many values"),
    ],
)
def test_bad_input_is_refused(change, message):
    image, scores, _ = noisy()
    with pytest.raises(ValueError, match=message):
        dense_crf(**{"image": image, "scores": scores} | change)


def test_other_threads_run_meanwhile():
    image, scores = noisy(200, 200)[:2]
    planes, done = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32), []
    from caffe_dcn.runtime import _kernels

    def work():
        done.append(_kernels.dense_crf(planes, scores, 100, True, [3], [3], [], [], []))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the worker keeps the GIL unless it gives it up
    try:
        worker = threading.Thread(target=work)
        worker.start()
        assert not done
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert done


def test_the_layer_refines_each_image_within_its_padding():
    (image, scores, _), (other, more, _) = noisy(), noisy(seed=1)
    settings = "dense_crf_param { pos_w: 3 pos_xy_std: 3 bi_w: 4 bi_xy_std: 49 bi_rgb_std: 5 }"
    bottoms = {
        "scores": [scores, more],
        "data_dim": [[24, 30], [20, 11]],
        "image": np.transpose([image, other], (0, 3, 1, 2)),
    }
    expected = np.zeros((2, *scores.shape))
    expected[0], expected[1, :, :20, :11] = (
        dense_crf(image, scores),
        dense_crf(other[:20, :11], more[:, :20, :11]),
    )
    np.testing.assert_array_equal(run_once("DenseCRF", settings, "top", **bottoms)[0], expected)
    (double,) = forward_in_double(
        f'type: "DenseCRF" {settings}', bottoms.values(), [expected.shape]
    )
    np.testing.assert_array_equal(double, expected)

    del bottoms["data_dim"]
    np.testing.assert_array_equal(
        run_once("DenseCRF", settings, "top", **bottoms)[0][0], expected[0]
    )
    with pytest.raises(ValueError, match="DenseCRF layer 'tested': the scores hold NaN"):
        run_once("DenseCRF", settings, "top", **bottoms | {"scores": expected * np.nan})
    with pytest.raises(ValueError, match="takes 2 to 3 bottoms"):
        run_once("DenseCRF", settings, "top", scores=[scores])
