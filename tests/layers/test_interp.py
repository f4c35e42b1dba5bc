"""DeepLab's bilinear resizing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import run_once
from probe import assert_close, finite_differences, run_layer


def stretch(size, output):
    """The matrix that resizes one axis."""
    positions = np.linspace(0, size - 1, output) if output > 1 else np.zeros(1)
    return np.maximum(0, 1 - abs(positions[:, None] - np.arange(size)))


SIDES = st.tuples(st.integers(1, 20), st.integers(1, 20))


@given(
    SIDES, SIDES, st.integers(0, 2), st.integers(0, 2), st.sampled_from([np.float32, np.float64])
)
def test_values_and_gradients(kept, output, before, after, dtype):
    random = np.random.default_rng(0)
    data = random.normal(size=(2, 3, *np.add(kept, before + after)))
    top_diff = random.normal(size=(2, 3, *output)).astype(dtype)
    rows, columns = (
        np.pad(stretch(*it), [(0, 0), (before, after)]) for it in zip(kept, output, strict=True)
    )
    size = f"height: {output[0]} width: {output[1]} pad_beg: {-before} pad_end: {-after}"
    text = f'type: "Interp" interp_param {{ {size} }}'
    expected = {"top": rows @ data @ columns.T, "data_diff": rows.T @ top_diff @ columns}
    assert_close(run_layer(text, {"data": data}, {}, top_diff, initial_diff=7), expected, 1e-5)


def test_finite_differences():
    random = np.random.default_rng(0)
    data, top_diff = random.normal(size=(1, 2, 4, 7)), random.normal(size=(1, 2, 5, 9))

    def run(values):
        text = 'type: "Interp" interp_param { shrink_factor: 3 zoom_factor: 4 }'
        return run_layer(text, {"data": values}, {}, top_diff)

    slopes = finite_differences(lambda it: run(it)["top"], data, top_diff, 1e-4)
    np.testing.assert_allclose(run(data)["data_diff"], slopes, atol=1e-9)


def resized(settings, data):
    return run_once("Interp", f"interp_param {{ {settings} }}", "top", data=data)[0]


@pytest.mark.parametrize(
    ("settings", "side"),
    [
        ("shrink_factor: 8", 41),
        ("zoom_factor: 2", 641),
        ("shrink_factor: 4 zoom_factor: 3", 241),
        ("zoom_factor: 2 height: 5 width: 5", 641),
        ("shrink_factor: 4 zoom_factor: 3 height: 5 width: 5", 5),
    ],
)
def test_which_fields_set_the_size(settings, side):
    assert resized(settings, np.zeros((1, 1, 321, 321))).shape == (1, 1, side, side)


def test_labels_are_subsampled_exactly():
    labels = np.random.default_rng(0).integers(0, 256, (1, 1, 321, 513))
    np.testing.assert_array_equal(resized("shrink_factor: 8", labels), labels[..., ::8, ::8])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("height: 4", "needs zoom_factor"),
        ("zoom_factor: 0", "zoom_factor must be"),
        ("zoom_factor: 2 pad_beg: 1", "pad_beg must be"),
        ("zoom_factor: 2 pad_end: -3", "crop away"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=f"Interp layer 'tested': .*{message}"):
        resized(settings, np.zeros((1, 1, 3, 3)))
