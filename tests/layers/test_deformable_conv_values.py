"""DeformableConvolution computes the right numbers."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from conv_cases import BORDERS, Conv, problems
from conv_reference import deformable_convolution
from hypothesis import given
from hypothesis import strategies as st
from probe import SIMD_TARGETS, assert_close, finite_differences

each_target = pytest.mark.parametrize("target", SIMD_TARGETS)
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_border = pytest.mark.parametrize("border", BORDERS)

OPERANDS = ("data", "offset", "mask", "weight", "bias")
LOPSIDED = Conv(6, (3, 2), stride=(2, 1), pad=(1, 2), dilation=(1, 2), group=2, deformable_group=3)


def reference(conv, operands):
    return deformable_convolution(conv, **{k: v.astype(np.float64) for k, v in operands.items()})


@each_target
@each_type
def test_golden_cases(shared, target, dtype):
    files = sorted(shared.glob("golden/conv_*.npz"))
    assert files
    for file in files:
        case = dict(np.load(file))
        border = "ORIGINAL_2017" if "2017" in file.name else "ZERO_PAD"
        conv = Conv(**{name: case[name] for name in vars(Conv()) if name in case}, border=border)
        operands = {k: case[k].astype(dtype) for k in (*OPERANDS, "top_diff") if k in case}
        # At exactly -1 we follow DCNv2, from which torchvision departs.
        case["offset_diff"] = case.get("offset_diff_dcnv2", case["offset_diff"])
        for results in (conv.run(operands, target=target), reference(conv, operands)):
            assert_close(results, {name: case[name] for name in results}, 1e-5)


@each_target
@each_type
@given(problem=problems(), masked=st.booleans(), threads=st.integers(1, 5))
def test_any_geometry_matches_the_papers_equation(target, dtype, problem, masked, threads):
    conv, shape = problem
    operands = conv.operands(shape, masked, dtype=dtype)
    assert_close(conv.run(operands, target=target, threads=threads), reference(conv, operands))


@pytest.mark.parametrize(
    ("conv", "shape"),
    [
        (Conv(40, group=40, deformable_group=1), (1, 40, 9, 11)),
        (Conv(8, deformable_group=20), (1, 20, 9, 11)),
        (Conv(64, group=32, deformable_group=2), (1, 192, 6, 7)),
        (Conv(3, (7, 7), pad=(3, 3)), (1, 35, 8, 9)),
        (Conv(3), (33, 2, 5, 4)),
        (Conv(3), (80, 17, 12, 12)),
        (Conv(3), (1, 5, 1, 150)),
        (Conv(3), (1, 5, 150, 1)),
    ],
)
def test_unusual_shapes(conv, shape):
    operands = conv.operands(shape, masked=True, dtype=np.float32)
    assert_close(conv.run(operands), reference(conv, operands))


@each_border
@pytest.mark.parametrize("name", OPERANDS)
def test_gradients_match_finite_differences(border, name):
    conv = replace(LOPSIDED, border=border)
    operands = conv.operands((2, 6, 5, 4), masked=True)
    step = 1e-3  # less than the distance to a kink; between kinks the top is linear in each value

    def top_of(values):
        return conv.run(operands | {name: values}, skip=OPERANDS)["top"]

    slopes = finite_differences(top_of, operands[name], operands["top_diff"], step)
    assert_close(conv.run(operands), {f"{name}_diff": slopes}, 1e-9)


@given(problem=problems())
def test_zero_offsets_give_convolution(problem):
    conv, shape = problem
    operands = conv.operands(shape)
    operands["offset"][...] = 0
    assert_close(conv.run(operands), conv.run_stock(operands))


def test_a_large_map_is_right_to_the_last_element():
    conv = Conv(4, bias_term=False)
    operands = conv.operands((1, 512, 128, 128), dtype=np.float32)
    operands["offset"][...] = 0
    assert_close(conv.run(operands), conv.run_stock(operands))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("border", "values", "slopes"),
    [
        ("ZERO_PAD", [0, 5, 10, 15, 20, 40, 20, 0], [0, 10, 10, 10, 20, -40, -40, 0]),
        ("ORIGINAL_2017", [0, 0, 10, 15, 20, 40, 40, 0], [0, 0, 10, 10, 20, 0, 0, 0]),
    ],
)
def test_border_rules_and_the_slope_at_whole_pixels(axis, border, values, slopes):
    conv = Conv(1, (1, 1), stride=(3, 3), pad=(0, 0), bias_term=False, border=border)
    line = np.expand_dims([10.0, 20, 40], 1 - axis)
    offset = np.zeros((8, 2, 1, 1))
    offset[:, axis, 0, 0] = [-1, -0.5, 0, 0.5, 1, 2, 2.5, 3]
    results = conv.run(
        {
            "data": np.tile(line, (8, 1, 1, 1)),
            "offset": offset,
            "weight": np.ones((1, 1, 1, 1)),
            "top_diff": np.ones((8, 1, 1, 1)),
        }
    )
    assert results["top"].ravel().tolist() == values
    assert results["offset_diff"][:, axis].ravel().tolist() == slopes


@each_target
@each_type
@each_border
def test_runaway_offsets_contribute_nothing(target, dtype, border):
    conv = Conv(deformable_group=2, border=border)
    operands = conv.operands((2, 40, 9, 10), masked=True, dtype=dtype)
    random = np.random.default_rng(1)
    wild = random.random(operands["offset"].shape) < 0.3
    tame = operands | {"offset": np.where(wild, 1000, operands["offset"])}
    extremes = [np.nan, np.inf, -np.inf, 1e30, -1e30, 2**31, -(2**31), 2**32, 2**27]
    operands["offset"][wild] = random.choice(extremes, wild.sum())
    results = conv.run(operands, target=target)
    assert_close(results, reference(conv, tame))
    assert not results["offset_diff"][wild].any()


def test_samples_off_the_map_read_none_of_it():
    conv = Conv(bias_term=False)
    operands = conv.operands((1, 4, 5, 5))
    operands["data"][...] = np.nan
    operands["offset"][...] = -50
    assert not any(array.any() for array in conv.run(operands).values())


@pytest.mark.parametrize("skip", [c for n in range(6) for c in combinations(OPERANDS, n)])
def test_each_gradient_is_optional_and_only_parameters_accumulate(skip):
    operands = LOPSIDED.operands((2, 54, 7, 6), masked=True)
    expected = reference(LOPSIDED, operands)
    for name in OPERANDS:
        if name in skip:
            expected[f"{name}_diff"][...] = 7
        elif name in ("weight", "bias"):
            expected[f"{name}_diff"] += 7
    assert_close(LOPSIDED.run(operands, skip=skip, initial_diff=7), expected)


def test_nothing_lingers_from_an_earlier_call():
    conv = Conv(deformable_group=2)
    operands = conv.operands((2, 10, 7, 9), masked=True)
    poison = {
        name: np.full_like(array, np.nan) for name, array in conv.operands((2, 64, 20, 20)).items()
    }
    conv.run(poison | {"offset": np.zeros_like(poison["offset"])})
    results = conv.run(operands, initial_diff=np.nan)
    expected = reference(conv, operands)
    assert_close(
        results, {k: expected[k] for k in ("top", "data_diff", "offset_diff", "mask_diff")}
    )


@pytest.mark.parametrize("threads", [2, 3, 4, 6, 16, 40])
def test_threads_agree_with_one_and_repeat_exactly(threads):
    conv = Conv(20, deformable_group=2)
    operands = conv.operands((3, 96, 19, 23), masked=True, dtype=np.float32)
    alone, first, second = (conv.run(operands, threads=n) for n in (1, threads, threads))
    assert_close(first, alone)
    assert all(np.array_equal(first[name], second[name]) for name in first)
