"""Exported models, run in ONNX Runtime, against Caffe."""

import numpy as np
import onnxruntime
import pytest
from fork_nets import layer, random_weights
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from nets import feed, make_net, one_layer
from synthetic import scene

import caffe_dcn
from caffe_dcn.exporting.network import onnx_model
from caffe_dcn.runtime.pycaffe import caffe_pb2
from caffe_dcn.weights.caffemodel import assign

SEEDS = st.integers(0, 1000)


def run_onnx(model, feeds):
    session = onnxruntime.InferenceSession(model)
    inputs = {it.name: feeds[it.name].astype(np.float32) for it in session.get_inputs()}
    return dict(
        zip([it.name for it in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def exported(text):
    net = make_net(text)
    assign(net, random_weights(net), "the test")
    layers = text_format.Parse(text, caffe_pb2.NetParameter()).layer
    return net, onnx_model(layers, net, net.outputs).SerializeToString()


def assert_layer_agrees(kind, settings, declared=None, **bottoms):
    shapes = {name: it.shape for name, it in bottoms.items()} | (declared or {})
    net, model = exported(one_layer("tested", kind, settings, shapes))
    np.testing.assert_allclose(
        run_onnx(model, bottoms)["top"], feed(net, **bottoms)["top"], atol=2e-5
    )


@given(SEEDS, st.sampled_from(["ZERO_PAD", "ORIGINAL_2017"]), st.integers(1, 2), st.booleans())
def test_samples_that_cross_the_border(seed, border, stride, modulated):
    random, size = np.random.default_rng(seed), (-(-7 // stride), -(-9 // stride))
    settings = f"num_output: 4 kernel_size: 3 pad: 2 dilation: 2 stride: {stride} group: 2"
    fields = {"offset": random.normal(0, 3, (2, 36, *size))}
    fields |= {"mask": random.random((2, 18, *size))} if modulated else {}
    assert_layer_agrees(
        "DeformableConvolution",
        f"deformable_convolution_param {{ {settings} deformable_group: 2 border: {border} }}",
        data=random.normal(size=(2, 4, 7, 9)),
        **fields,
    )


@given(
    st.integers(4, 20),
    st.integers(2, 3),
    st.integers(1, 2),
    st.integers(0, 1),
    st.sampled_from(["MAX", "AVE"]),
    st.sampled_from(["CEIL", "FLOOR"]),
)
def test_pooling_rounds_as_caffe_does_at_any_size(side, kernel, stride, pad, pool, rounding):
    settings = (
        f"pool: {pool} kernel_size: {kernel} stride: {stride} pad: {pad} round_mode: {rounding}"
    )
    data = np.random.default_rng(side).normal(size=(1, 2, side, side + 1))
    assert_layer_agrees(
        "Pooling", f"pooling_param {{ {settings} }}", {"data": (1, 2, 9, 9)}, data=data
    )


@given(SEEDS, st.sampled_from([0, 1, 2]), st.sampled_from([1, 3]), st.integers(1, 3))
def test_region_pooling(seed, offset_classes, group_size, samples):
    random = np.random.default_rng(seed)
    corners = np.sort(random.uniform(-20, 60, (6, 2, 2)), axis=1).reshape(-1, 4)
    bottoms = {
        "data": random.normal(size=(1, 18, 9, 11)),
        "rois": np.pad(corners, [(0, 0), (1, 0)]),
    }
    grid = f"spatial_scale: 0.25 output_dim: {18 // group_size**2} group_size: {group_size}"
    assert_layer_agrees("PSROIPooling", f"psroi_pooling_param {{ {grid} }}", **bottoms)
    assert_layer_agrees(
        "ROIPooling", "roi_pooling_param { spatial_scale: 0.25 pooled_h: 3 pooled_w: 2 }", **bottoms
    )
    if offset_classes:
        bottoms["offset"] = random.normal(size=(6, 2 * offset_classes, 3, 3))
    grid += (
        f" pooled_size: 3 sample_per_part: {samples} trans_std: 0.1 no_trans: {not offset_classes}"
    )
    assert_layer_agrees(
        "DeformablePSROIPooling", f"deformable_psroi_pooling_param {{ {grid} }}", **bottoms
    )


def assert_model_agrees(model, file):
    for size in ((64, 80), (150, 97)):
        model(scene(1, *size)[0])
        blobs = model.net.forward()
        results = run_onnx(str(file), {it: model.net.blobs[it].data for it in model.net.inputs})
        assert results.keys() == blobs.keys()
        for name, values in blobs.items():
            np.testing.assert_allclose(
                results[name], values, 1e-3, 0.05 if name == "boxes" else 1e-3, err_msg=name
            )


@pytest.mark.parametrize("kind", ["deeplab", "rpn", "faster-rcnn", "rfcn"])
def test_trained_models_at_two_sizes(trained_run, trained_detector, kind, tmp_path, cli):
    run = trained_run if kind == "deeplab" else trained_detector(kind)
    cli("export", run, "--out", tmp_path / "model.onnx")
    assert_model_agrees(caffe_dcn.load(run), tmp_path / "model.onnx")


def test_deeplab_v2_at_three_scales(new_run, dataset, tmp_path, cli):
    run = new_run(dataset, tmp_path / "run", "--multi-scale", "--iterations", 2, model="deeplab-v2")
    cli("train", run)
    for _ in range(2):  # it replaces its own file
        cli("export", run)
    assert_model_agrees(caffe_dcn.load(run), run / "model.onnx")
    with pytest.raises(SystemExit, match="exists already"):
        cli("export", run, "--out", run / "run.json")


def test_layers_without_a_counterpart_are_refused_by_name():
    text = one_layer("first", "ReLU", "", {"data": (1, 2, 5, 5)}, top="conv2")
    text += layer("norm", "MVN", "conv2") + layer(
        "pyramid", "SPP", "norm", None, "spp_param { pyramid_height: 1 }"
    )
    with pytest.raises(caffe_dcn.DcnError, match=r"norm \(MVN\).*\n.*pyramid \(SPP\)"):
        exported(text)
