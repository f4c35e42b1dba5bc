"""ROIPooling, PSROIPooling and DeformablePSROIPooling."""

import re

import numpy as np
import pytest
import roi_reference
from hypothesis import given, settings
from hypothesis import strategies as st
from nets import feed, make_net, one_layer
from probe import SIMD_TARGETS, assert_close, finite_differences, run_layer

from caffe_dcn.runtime.pycaffe import caffe_pb2

MAX, AVERAGE, DEFORMABLE = "ROIPooling", "PSROIPooling", "DeformablePSROIPooling"
MESSAGES = {
    MAX: "roi_pooling_param",
    AVERAGE: "psroi_pooling_param",
    DEFORMABLE: "deformable_psroi_pooling_param",
}
REFERENCES = {
    MAX: roi_reference.max_pooling,
    AVERAGE: roi_reference.average_pooling,
    DEFORMABLE: roi_reference.deformable_pooling,
}

each_kind = pytest.mark.parametrize("kind", MESSAGES)
each_target = pytest.mark.parametrize("target", SIMD_TARGETS)


def message(kind, fields):
    return (
        f"{MESSAGES[kind]} {{ {' '.join(f'{name}: {value}' for name, value in fields.items())} }}"
    )


def run(kind, fields, bottoms, top_diff, **options):
    return run_layer(f'type: "{kind}" {message(kind, fields)}', bottoms, {}, top_diff, **options)


def problem(kind, seed=0, outputs=4, classes=2, group=2, pooled=4, part=2, samples=3, size=(5, 6)):
    """Settings, bottoms and a top gradient. Regions reach off the map, and some are reversed."""
    random = np.random.default_rng(seed)
    fields = {"spatial_scale": 0.25, "output_dim": outputs, "group_size": group}
    bins = group, group
    if kind == MAX:
        fields, bins = (
            {"spatial_scale": 0.25, "pooled_h": pooled, "pooled_w": group},
            (pooled, group),
        )
    corners = random.uniform(-1, 5, (6, 2, 2)) * size[::-1]
    corners[1:].sort(axis=1)
    bottoms = {
        "data": random.normal(size=(2, outputs * (1 if kind == MAX else group**2), *size)),
        "rois": np.column_stack([random.integers(2, size=6), corners.reshape(6, 4)]),
    }
    if kind == DEFORMABLE:
        fields |= {
            "pooled_size": pooled,
            "part_size": part,
            "sample_per_part": samples,
            "trans_std": 0.125,
        }
        bottoms["offset"], bins = random.normal(size=(6, 2 * classes, part, part)), (pooled, pooled)
    return fields, bottoms, random.normal(size=(6, outputs, *bins))


@each_target
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "pattern"), [(MAX, "roi_*"), (AVERAGE, "psroi_group*"), (DEFORMABLE, "psroi_deform_*")]
)
def test_golden_cases(shared, kind, pattern, dtype, target):
    files = sorted(shared.glob(f"golden/{pattern}.npz"))
    assert files
    for case in map(np.load, files):
        names = getattr(caffe_pb2, f"{kind}Parameter").DESCRIPTOR.fields_by_name
        fields = {name: case[name].item() for name in names if name != "pull"}
        bottoms = {name: case[name] for name in ("data", "rois", "offset") if name in case}
        results = run(
            kind,
            fields,
            bottoms,
            case["top_diff"].astype(dtype),
            target=target,
            initial_diff=np.nan,
        )
        assert not results.pop("rois_diff").any()
        assert_close(results, {name: case[name] for name in results}, 1e-5)


@each_kind
@settings(max_examples=30)
@given(data=st.data(), seed=st.integers(0, 99), target=st.sampled_from(sorted(SIMD_TARGETS)))
def test_any_geometry_matches_the_reference(kind, data, seed, target):
    # Powers of two where the bins are whole cells, so that no edge depends on rounding.
    sides = st.integers(1, 4) if kind == DEFORMABLE else st.sampled_from([1, 2, 4])
    classes, group, pooled, part, samples = (data.draw(sides) for _ in range(5))
    outputs = classes * data.draw(st.integers(1, 20 // classes))
    size = data.draw(st.tuples(st.integers(1, 20), st.integers(1, 70)))
    fields, bottoms, top_diff = problem(
        kind, seed, outputs, classes, group, pooled, part, samples, size
    )
    results = run(kind, fields, bottoms, top_diff, target=target)
    assert_close(results, {"top": REFERENCES[kind](**bottoms, **fields)}, 1e-11)
    # Pooling is linear in the data, piecewise for the maximum, so its gradient is its transpose.
    assert np.vdot(results["data_diff"], bottoms["data"]) == pytest.approx(
        np.vdot(results["top"], top_diff)
    )


@pytest.mark.parametrize(
    ("kind", "name", "shape"),
    [(kind, "data", {}) for kind in MESSAGES]
    + [
        (DEFORMABLE, "offset", shape)
        for shape in ({}, {"outputs": 40, "group": 1, "pooled": 2, "size": (5, 60)})
    ],
)
def test_gradients_match_finite_differences(kind, name, shape):
    fields, bottoms, top_diff = problem(kind, **shape)

    def top_of(values):
        return run(kind, fields, bottoms | {name: values}, top_diff, skip=bottoms)["top"]

    results = run(kind, fields, bottoms, top_diff, skip=bottoms.keys() - {name}, initial_diff=7)
    assert_close(
        results, {f"{name}_diff": finite_differences(top_of, bottoms[name], top_diff, 1e-6)}, 1e-7
    )
    assert all((results[f"{other}_diff"] == 7).all() for other in bottoms if other != name)


@pytest.mark.parametrize("offset", [{}, {"offset": np.zeros((1, 2, 2, 2))}])
def test_samples_start_at_the_bins_corner(offset):
    fields = {"spatial_scale": 1, "output_dim": 1, "group_size": 1, "pooled_size": 2}
    fields |= {"sample_per_part": 2, "trans_std": 0.1, "no_trans": not offset}
    bottoms = {"data": np.arange(1, 17).reshape(1, 1, 4, 4), "rois": [[0, 0, 0, 3, 3]], **offset}
    top = run(DEFORMABLE, fields, bottoms, np.zeros((1, 1, 2, 2)))["top"]
    assert top.ravel().tolist() == [2.25, 4, 9.25, 11]


@each_kind
@each_target
def test_wild_regions_and_offsets_are_safe(kind, target):
    extremes = [np.nan, np.inf, -np.inf, 1e30, -1e30, 2**31, -(2**31)]
    for seed in range(20):
        fields, bottoms, top_diff = problem(kind, seed)
        random = np.random.default_rng(seed)
        for values in (bottoms["rois"][:, 1:], bottoms.get("offset", np.empty(0))):
            wild = random.random(values.shape) < 0.3
            values[wild] = random.choice(extremes, wild.sum())
        results = run(kind, fields, bottoms, top_diff.astype(np.float32), target=target)
        assert all(np.isfinite(array).all() for array in results.values())


@each_kind
def test_a_bin_reads_nothing_beside_it(kind):
    fields, bottoms, top_diff = problem(kind, size=(8, 30))
    bottoms["rois"][:, 1:] = 4, 4, 16, 16
    expected = run(kind, fields, bottoms, top_diff)
    bottoms["data"][..., 8:] = np.nan
    assert_close(run(kind, fields, bottoms, top_diff), expected)


@each_kind
def test_the_thread_count_changes_nothing(kind):
    arguments = problem(kind, outputs=70, size=(20, 30))
    one, many = (run(kind, *arguments, threads=threads) for threads in (1, 5))
    assert all(np.array_equal(one[name], many[name]) for name in one)


def pooling_net(kind, changed_fields=(), **shapes):
    fields, bottoms, _ = problem(kind)
    shapes = {name: array.shape for name, array in bottoms.items()} | shapes
    return make_net(one_layer("pool", kind, message(kind, fields | dict(changed_fields)), shapes))


@each_kind
def test_no_regions_give_an_empty_top_and_no_gradient(kind):
    fields, bottoms, _ = problem(kind)
    net = pooling_net(kind)
    net.blobs["data"].diff[...] = 7
    assert len(feed(net, **{k: v[:0] for k, v in bottoms.items() if k != "data"})["top"]) == 0
    assert not net.backward()["data"].any()
    assert_close(feed(net, **bottoms), {"top": REFERENCES[kind](**bottoms, **fields)})


@each_kind
@pytest.mark.parametrize("image", [-1, 2, 0.5, np.nan])
def test_a_bad_image_index_raises(kind, image):
    bottoms = problem(kind)[1]
    bottoms["rois"][3, 0] = image
    with pytest.raises(ValueError, match=f"'pool': roi 3 .* from 0 to 1, got {image}"):
        feed(pooling_net(kind), **bottoms)


@pytest.mark.parametrize(
    ("kind", "fields", "shapes", "text"),
    [
        (MAX, {"pooled_w": 0}, {}, "pooled_w must be from 1 to 1024, got 0"),
        (MAX, {}, {"rois": (6, 4)}, "shape (R, 5), got (6, 4)"),
        (MAX, {}, {"rois": None}, "takes 2 bottoms (data and rois), got 1"),
        (AVERAGE, {"spatial_scale": 0}, {}, "spatial_scale must be above 0, got 0"),
        (AVERAGE, {"group_size": 3}, {}, "= 36 channels, got 16"),
        (DEFORMABLE, {"trans_std": 0}, {}, "trans_std scales the offsets"),
        (DEFORMABLE, {"no_trans": True}, {}, "got 3 with no_trans"),
        (DEFORMABLE, {}, {"offset": None}, "got 2 without no_trans"),
        (DEFORMABLE, {"sample_per_part": -1}, {}, "from 1 to 1024, got -1"),
        (DEFORMABLE, {}, {"offset": (6, 6, 2, 2)}, "of output_dim 4, 2, 2), got (6, 6, 2, 2)"),
        (DEFORMABLE, {}, {"offset": (6, 8)}, "of output_dim 4, 2, 2), got (6, 8)"),
    ],
)
def test_mistakes_raise_with_the_layers_name(kind, fields, shapes, text):
    with pytest.raises(ValueError, match=f"{kind} layer 'pool': .*{re.escape(text)}"):
        pooling_net(kind, fields, **shapes)
