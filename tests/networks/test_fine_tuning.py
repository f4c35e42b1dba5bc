"""Going on from existing weights: `deform`, and `new --weights`."""

import shutil

import numpy as np
import pytest
from fork_nets import conv, random_weights
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from nets import feed, make_net
from synthetic import scene, write_voc_boxes

import caffe_dcn
from caffe_dcn.networks.deforming import deform
from caffe_dcn.runtime.pycaffe import caffe_pb2
from caffe_dcn.weights.caffemodel import assign, read_caffemodel, weights_of

INPUT = "force_backward: true input: 'data' input_shape { dim: [2, 4, 11, 13] }\n"
PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(PAIRS, PAIRS, PAIRS, st.integers(1, 2), st.sampled_from([1, 2]), st.sampled_from([1, 4]))
def test_a_deformed_layer_starts_out_the_same_and_can_learn(
    kernel, stride, pad, dilation, group, fields
):
    window = f"kernel_h: {kernel[0]} kernel_w: {kernel[1]} stride: {[*stride]} pad: {[*pad]}"
    text = INPUT + conv("conv", "data", 6, f"{window} dilation: {dilation} group: {group}")
    plain = make_net(text)
    deformed = make_net(deform(text_format.Parse(text, caffe_pb2.NetParameter()), ["c*"], fields))
    data, weights = np.random.default_rng(0).normal(size=(2, 4, 11, 13)), random_weights(plain)
    for net in (plain, deformed):
        assign(net, weights, "the test", optional=["conv_offset"])
    np.testing.assert_allclose(
        feed(deformed, data=data)["conv"], feed(plain, data=data)["conv"], atol=1e-5
    )
    deformed.backward(conv=np.ones_like(plain.blobs["conv"].data))
    assert deformed.params["conv_offset"][0].diff.any()


def test_a_trained_run_can_be_deformed(trained_run, tmp_path, cli):
    run, photo = shutil.copytree(trained_run, tmp_path / "run"), scene(3)[0]
    before, deploy = caffe_dcn.load(run).probabilities(photo), run / "deploy.prototxt"
    assert "added: 2" in cli("deform", deploy, "--layers", "res3?_branch2b")
    with pytest.raises(SystemExit, match="exists already"):
        cli("deform", deploy, "--layers", "conv1")
    with pytest.raises(SystemExit, match="no Convolution layer is named:\n  pool1"):
        cli("deform", deploy, "--layers", "conv1", "pool1")
    (run / "deploy_deformable.prototxt").replace(deploy)
    np.testing.assert_allclose(caffe_dcn.load(run).probabilities(photo), before, atol=1e-4)


def test_a_new_run_starts_where_another_ended(trained_run, tmp_path, cli):
    data, run = trained_run.parent / "data", tmp_path / "run"
    cli(
        "new",
        "deeplab",
        "--data",
        data,
        "--out",
        run,
        "--weights",
        trained_run,
        "--short-side",
        128,
    )
    models = caffe_dcn.load(trained_run), caffe_dcn.load(run, run / "initial.caffemodel")
    np.testing.assert_array_equal(*(it.probabilities(scene(3)[0]) for it in models))


def test_other_classes_start_only_their_own_layers_afresh(trained_detector, tmp_path, cli):
    source, data = caffe_dcn.load(trained_detector("rfcn")), write_voc_boxes(tmp_path / "data")
    (data / "classes.txt").write_text("\n".join([*source.classes[1:], "one more"]), "utf-8")
    cli("new", "rfcn", "--data", data, "--out", tmp_path / "run", "--weights", source.weights)
    old, new = (
        weights_of(read_caffemodel(it))
        for it in (source.weights, tmp_path / "run/initial.caffemodel")
    )
    for name in ("res5b_branch2b_offset", "conv_new_1", "rfcn_bbox"):
        np.testing.assert_array_equal(new[name][0], old[name][0])
    assert len(new["rfcn_cls"][0]) == len(old["rfcn_cls"][0]) + 49


def test_offsets_keep_their_border_rule_and_groups(new_run, dataset, tmp_path):
    first = new_run(dataset, tmp_path / "first", "--deformable-group", 2)
    model = caffe_pb2.NetParameter.FromString((first / "initial.caffemodel").read_bytes())
    for layer in model.layer:
        layer.deformable_convolution_param.ClearField("border")  # as in an older port
    (tmp_path / "old.caffemodel").write_bytes(model.SerializeToString())
    run = new_run(dataset, tmp_path / "run", "--weights", tmp_path / "old.caffemodel")
    text = (run / "train.prototxt").read_text()
    assert text.count("border: ORIGINAL_2017") == text.count("deformable_group: 2") == 3
